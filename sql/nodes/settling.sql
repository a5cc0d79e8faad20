-- Bringing nodes' allocations in line with the nodes, in steps.
--
-- A node that is down or gone loses its allocations. One that returns stays down until it has got
-- them all back, so neither its agent nor the scheduler sees it half way. Then it becomes ready, and
-- the jobs of what it got back are evaluated, since they may have changed meanwhile.
--
-- A step goes by what is stored, so a node may change its direction between any two.

CREATE FUNCTION state.note_outdated_jobs(nodes uuid[]) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    INSERT INTO state.returned_jobs
    SELECT node, held.namespace, held.job_id
      FROM unnest(nodes) AS node,
           LATERAL (SELECT DISTINCT namespace, job_id, job_copy FROM state.allocs AS a
                     WHERE node_id = node::text AND state.is_own(a)
                       AND NOT state.has_finished(client_status)
                       AND (desired_status = 'run' AND job_type <> 'system') IS TRUE) AS held
     WHERE (SELECT modify_index FROM state.jobs WHERE (namespace, id) = (held.namespace, held.job_id))
           > (SELECT modify_index::bigint FROM state.job_copies WHERE id = held.job_copy)
        ON CONFLICT DO NOTHING;
END $$;
COMMENT ON FUNCTION state.note_outdated_jobs IS
    'For nodes that return before they have lost everything. No plan has updated what they still '
    'hold while they were down, so the jobs that have a newer version are to be evaluated.';

CREATE FUNCTION state.unsettle_nodes(nodes uuid[], have_returned boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    turned uuid[];
BEGIN
    WITH written AS (
        INSERT INTO state.unsettled_nodes AS u (node_id, is_returning, queued_index)
        SELECT unnest(nodes), have_returned, state.write_index() WHERE nodes <> '{}'
            ON CONFLICT (node_id) DO UPDATE
           SET is_returning = excluded.is_returning, queued_index = excluded.queued_index, reached = 0
         WHERE u.is_returning <> excluded.is_returning
        RETURNING node_id)
    SELECT array_agg(node_id) INTO turned FROM written;
    IF have_returned AND turned IS NOT NULL THEN
        PERFORM state.note_outdated_jobs(turned);
    END IF;
END $$;

CREATE FUNCTION state.nodes_changed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' THEN
        PERFORM state.unsettle_nodes(ARRAY(SELECT id FROM old_rows), false);
    ELSE
        PERFORM state.unsettle_nodes(array_agg(id), status = 'ready')
           FROM (SELECT id, status FROM new_rows EXCEPT SELECT id, status FROM old_rows) AS changed
          GROUP BY status;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER unsettle_on_update AFTER UPDATE ON state.nodes
    REFERENCING NEW TABLE AS new_rows OLD TABLE AS old_rows EXECUTE FUNCTION state.nodes_changed();
CREATE TRIGGER unsettle_on_delete AFTER DELETE ON state.nodes
    REFERENCING OLD TABLE AS old_rows EXECUTE FUNCTION state.nodes_changed();

CREATE FUNCTION state.settle_lost_nodes(nodes uuid[], most integer) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    doomed uuid[];
BEGIN
    -- Their services end with them, and so count too.
    WITH found_allocs AS (
             SELECT u.node_id, a.*,
                    (SELECT count(*) FROM state.services WHERE alloc_id = a.id) AS services
               FROM unnest(nodes) AS node,
                    LATERAL (SELECT * FROM state.unsettled_nodes WHERE node_id = node OFFSET 0) AS u,
                    LATERAL (SELECT * FROM state.allocs_to_lose(u) LIMIT most) AS a
              LIMIT most),
         chosen AS (
             SELECT * FROM (SELECT *, sum(services) OVER (ROWS UNBOUNDED PRECEDING) - services AS before
                              FROM found_allocs) AS weighed
              WHERE before < most),
         advanced AS (
             UPDATE state.unsettled_nodes AS u
                SET reached = (SELECT max(create_index) FROM chosen WHERE node_id = u.node_id)
              WHERE node_id = ANY (ARRAY(SELECT DISTINCT node_id FROM chosen)))
    SELECT array_agg(id) INTO doomed FROM chosen;
    IF doomed IS NOT NULL THEN
        PERFORM state.lose_allocs(doomed);
    END IF;
    DELETE FROM state.unsettled_nodes AS u
     WHERE node_id = ANY (nodes) AND NOT EXISTS (SELECT FROM state.allocs_to_lose(u) OFFSET 0);
END $$;

CREATE FUNCTION state.evaluate_returned_jobs(nodes uuid[], most integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    namespaces text[];
    job_ids text[];
BEGIN
    WITH taken AS (
        DELETE FROM state.returned_jobs
         WHERE ctid = ANY (ARRAY(SELECT ctid FROM state.returned_jobs WHERE node_id = ANY (nodes) LIMIT most))
        RETURNING job_namespace, job_id)
    SELECT array_agg(job_namespace), array_agg(job_id) INTO namespaces, job_ids FROM taken;
    PERFORM state.request_evals(namespaces, job_ids, 'node-update');
END $$;

CREATE FUNCTION state.settle_returning_nodes(nodes uuid[], most integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    undone uuid[];
    whole uuid[];
BEGIN
    -- Half as many, since each may have a replacement to withdraw.
    WITH chosen AS (
             SELECT u.node_id, l.*
               FROM unnest(nodes) AS node,
                    LATERAL (SELECT * FROM state.unsettled_nodes WHERE node_id = node OFFSET 0) AS u,
                    LATERAL (SELECT * FROM state.losses_to_undo(u) LIMIT most / 2) AS l
              LIMIT most / 2),
         advanced AS (
             UPDATE state.unsettled_nodes AS u
                SET reached = (SELECT max(create_index) FROM chosen WHERE node_id = u.node_id)
              WHERE node_id = ANY (ARRAY(SELECT DISTINCT node_id FROM chosen)))
    SELECT array_agg(alloc_id) INTO undone FROM chosen;
    IF undone IS NOT NULL THEN
        PERFORM state.undo_losses(undone);
    END IF;

    whole := ARRAY(SELECT node_id FROM state.unsettled_nodes AS u
                    WHERE node_id = ANY (nodes)
                      AND NOT EXISTS (SELECT FROM state.losses_to_undo(u) OFFSET 0));
    IF whole = '{}' THEN
        RETURN;
    END IF;
    UPDATE state.nodes
       SET document = state.with_node_event(document, 'ready', 'Node reregistered by heartbeat')
     WHERE id = ANY (whole) AND status = 'down';
    PERFORM state.evaluate_returned_jobs(whole, most);
    DELETE FROM state.unsettled_nodes AS u
     WHERE node_id = ANY (whole)
       AND NOT EXISTS (SELECT FROM state.returned_jobs WHERE node_id = u.node_id OFFSET 0);
END $$;

CREATE FUNCTION state.settle_nodes(nodes uuid[], most integer) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    lost uuid[];
    returned uuid[];
BEGIN
    SELECT array_agg(node ORDER BY place) FILTER (WHERE NOT u.is_returning),
           array_agg(node ORDER BY place) FILTER (WHERE u.is_returning)
      INTO lost, returned
      FROM unnest(nodes) WITH ORDINALITY AS given (node, place),
           LATERAL (SELECT is_returning FROM state.unsettled_nodes WHERE node_id = node OFFSET 0) AS u;
    IF returned IS NOT NULL THEN
        PERFORM state.settle_returning_nodes(returned, most);
    ELSIF lost IS NOT NULL THEN
        PERFORM state.settle_lost_nodes(lost, most);
    END IF;
END $$;
COMMENT ON FUNCTION state.settle_nodes IS
    'One step for these nodes, of up to `most` allocations. Those that return go first, since their '
    'tasks can still be saved. The caller holds the counter.';

CREATE FUNCTION state.settle_briefly(nodes uuid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(nodes) <= 10 THEN
        PERFORM state.settle_nodes(nodes, state.step_rows() / 5);
    END IF;
END $$;
COMMENT ON FUNCTION state.settle_briefly IS
    'A short step within the write that unsettled a few nodes. For small nodes it is the only one.';

CREATE FUNCTION api.nodes_settle(OUT more boolean) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    first_nodes uuid[] := ARRAY(SELECT node_id FROM state.unsettled_nodes
                                 ORDER BY is_returning DESC, queued_index LIMIT state.step_rows() / 4);
BEGIN
    more := first_nodes <> '{}';
    IF more THEN
        PERFORM state.begin_step();
        PERFORM state.settle_nodes(first_nodes, state.step_rows());
    END IF;
END $$;
COMMENT ON FUNCTION api.nodes_settle IS 'Takes one step. Call it again while `more`.';

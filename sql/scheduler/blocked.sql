-- Blocked jobs. A plan that leaves something unplaced records what each such group needs of a node
-- (state.room_wanted). A write that frees room touches no evaluation. The scheduler looks for the
-- first job that the room could serve, plans it, and looks again, so once the room is taken the
-- other jobs cost nothing.

CREATE FUNCTION state.offers(r state.node_room, w state.room_wanted) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN r.is_ready AND r.freed_index > w.seen_index AND r.cpu - r.used_cpu >= w.cpu
       AND r.memory_mb - r.used_memory_mb >= w.memory_mb
       AND (w.ports = '{}' OR NOT r.used_ports && w.ports);
COMMENT ON FUNCTION state.offers IS 'Whether the node has got enough room since the job''s last plan.';

CREATE FUNCTION state.wants_with_room(since bigint) RETURNS SETOF state.room_wanted
LANGUAGE sql STABLE AS $$
    WITH freed AS MATERIALIZED (
        SELECT * FROM state.node_room WHERE changed_index > since AND freed_index > since AND is_ready
    ), best AS MATERIALIZED (
        SELECT max(cpu - used_cpu) AS cpu, max(memory_mb - used_memory_mb) AS memory_mb,
               max(freed_index) AS freed_index, max(node_index) AS node_index
          FROM freed
    )
    SELECT * FROM state.room_wanted AS w
     WHERE (SELECT freed_index FROM best) IS NOT NULL
       AND CASE
           WHEN w.seen_index >= (SELECT freed_index FROM best) OR w.cpu > (SELECT cpu FROM best)
                OR w.memory_mb > (SELECT memory_mb FROM best) THEN false
           WHEN w.node_ids IS NULL THEN EXISTS (SELECT FROM freed AS r WHERE state.offers(r, w))
           -- A node whose record has changed may suit the job now.
           ELSE w.seen_index < (SELECT node_index FROM best)
                AND EXISTS (SELECT FROM freed AS r WHERE node_index > w.seen_index AND state.offers(r, w))
                OR EXISTS (SELECT FROM state.node_room AS r
                            WHERE node_id = ANY (w.node_ids) AND state.offers(r, w)) END
$$;
COMMENT ON FUNCTION state.wants_with_room IS
    'The groups of blocked jobs that may fit in room that has appeared after that index.';

CREATE FUNCTION api.evals_wake(since bigint, OUT more boolean, OUT index bigint) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    wanted record;
BEGIN
    index := since;
    more := EXISTS (SELECT FROM state.system_rounds);
    IF more THEN
        PERFORM state.continue_system_round();
        RETURN;
    END IF;

    index := state.last_index();
    SELECT w.job_namespace, w.job_id, w.priority, q.is_in_hand INTO wanted
      FROM state.wants_with_room(since) AS w,
           LATERAL (SELECT lease IS NOT NULL OR due_at <= now() IS TRUE AS is_in_hand,
                           due_at <= greatest(wakes_at, not_before) IS TRUE AS is_resting
                      FROM state.eval_queue
                     WHERE (job_namespace, job_id) = (w.job_namespace, w.job_id) OFFSET 0) AS q
     WHERE q.is_in_hand OR NOT q.is_resting
     ORDER BY w.priority DESC, q.is_in_hand, w.blocked_index LIMIT 1;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    -- While a job is being planned, those of lower priority are not offered the room that it wants.
    index := since;
    more := NOT wanted.is_in_hand;
    IF more THEN
        SET LOCAL synchronous_commit = off;
        UPDATE state.eval_queue
           SET due_at = least(due_at, greatest(now(), wakes_at, not_before)),
               priority = greatest(priority, wanted.priority)
         WHERE (job_namespace, job_id) = (wanted.job_namespace, wanted.job_id) AND lease IS NULL;
    END IF;
END $$;
COMMENT ON FUNCTION api.evals_wake IS
    'Queues jobs that wait on nodes: a few system jobs for a ready node, or else one blocked job '
    'for room that appeared after `since`. Call again while `more`, with `index` as `since`.';

CREATE FUNCTION state.block_job(entry state.eval_queue, previous uuid, outcome jsonb,
                                OUT blocked uuid)
LANGUAGE plpgsql AS $$
BEGIN
    -- A caller may have stored others, with a desired transition.
    UPDATE state.evals SET document = document || outcome
     WHERE id = (SELECT id FROM state.evals
                  WHERE (namespace, job_id) = (entry.job_namespace, entry.job_id) AND status = 'blocked'
                  ORDER BY create_index LIMIT 1)
    RETURNING id INTO blocked;
    IF NOT FOUND THEN
        SELECT state.request_eval(state.job_head(j), 'queued-allocs', outcome || jsonb_build_object(
                   'Status', 'blocked', 'PreviousEval', previous,
                   'StatusDescription', 'created to place remaining allocations'))
          INTO blocked
          FROM state.jobs AS j WHERE (namespace, id) = (entry.job_namespace, entry.job_id);
    END IF;
END $$;
COMMENT ON FUNCTION state.block_job IS
    'Gives the job''s one blocked evaluation, made if need be, the outcome of its last plan.';

CREATE FUNCTION state.want_room(entry state.eval_queue, blocked uuid, wants jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM state.room_wanted WHERE (job_namespace, job_id) = (entry.job_namespace, entry.job_id);
    IF blocked IS NOT NULL THEN
        INSERT INTO state.room_wanted
        SELECT entry.job_namespace, entry.job_id, coalesce((e.document->>'Priority')::bigint, 0),
               e.create_index, entry.lease_index, "CPU", "MemoryMB", "Ports", "NodeIDs", row_number() OVER ()
          FROM state.evals AS e,
               jsonb_to_recordset(wants) AS ("CPU" bigint, "MemoryMB" bigint, "Ports" integer[],
                                             "NodeIDs" text[])
         WHERE e.id = blocked;
    END IF;
END $$;
COMMENT ON FUNCTION state.want_room IS 'Replaces what the job waits for; with nothing if it is not blocked.';

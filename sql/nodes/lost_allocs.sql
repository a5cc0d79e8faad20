-- Losing a node's allocations, and giving them back when the node returns.
--
-- A loss can be undone until a replacement starts. A node asks before it starts a replacement
-- (api.node_start). Both that call and the lost node's return take the counter, so only one of the
-- two wins.

CREATE FUNCTION state.slot(a state.allocs) RETURNS text LANGUAGE sql IMMUTABLE
RETURN a.namespace || ' ' || a.job_id || ' ' || a.name
       || CASE WHEN a.job_type = 'system' THEN a.node_id ELSE '' END;
COMMENT ON FUNCTION state.slot IS
    'The place that an allocation fills in its job. It is equal for an allocation and those that '
    'replace it.';

CREATE FUNCTION state.lose_allocs(node uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO state.losses
    SELECT id, node_id, state.slot(a), create_index, client_status, desired_status = 'run'
      FROM state.allocs AS a
     WHERE node_id = node::text AND state.is_own(a) AND NOT state.has_finished(client_status)
        ON CONFLICT DO NOTHING;
    UPDATE state.allocs
       SET document = CASE WHEN desired_status = 'run' THEN document ||
                               '{"DesiredDescription": "alloc is lost since its node is down"}'
                           ELSE document END
                      || jsonb_build_object('ClientStatus', 'lost', 'DesiredStatus', 'stop',
                                            'AllocModifyIndex', state.write_index())
     WHERE node_id = node::text AND state.is_own(allocs) AND NOT state.has_finished(client_status);
END $$;

-- Stops the replacements of allocations that have come back. It sets their NextAllocation, so that
-- the scheduler no longer sees them as filling the slot.
CREATE FUNCTION state.withdraw_replacements(kept uuid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    withdrawn uuid[];
BEGIN
    WITH holders AS MATERIALIZED (
             SELECT id, namespace, job_id, create_index, state.slot(k) AS slot
               FROM state.allocs AS k WHERE id = ANY (kept)),
         changed AS (
             UPDATE state.allocs AS a
                SET document = jsonb_build_object('NextAllocation', h.id) || a.document
                    || jsonb_build_object(
                        'DesiredStatus', 'stop', 'AllocModifyIndex', state.write_index(),
                        'DesiredDescription', 'alloc not needed as the one it replaces is back')
               FROM holders AS h
              WHERE (a.namespace, a.job_id) = (h.namespace, h.job_id) AND state.is_own(a)
                AND state.slot(a) = h.slot AND a.create_index > h.create_index
                AND (NOT a.document ? 'NextAllocation' OR a.client_status = 'lost')
             RETURNING a.id)
    SELECT array_agg(id) INTO withdrawn FROM changed;
    UPDATE state.losses SET was_wanted = false WHERE alloc_id = ANY (withdrawn);
    DELETE FROM state.handovers WHERE alloc_id = ANY (withdrawn);
END $$;

CREATE FUNCTION state.undo_losses(node uuid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    kept uuid[] := ARRAY(
        SELECT a.id
          FROM state.losses AS l JOIN state.allocs AS a ON a.id = l.alloc_id
          JOIN state.jobs AS j ON (j.namespace, j.id) = (a.namespace, a.job_id)
         WHERE l.node_id = node::text AND l.was_wanted AND NOT j.stopped);
BEGIN
    -- The new AllocModifyIndex makes the node report each allocation again, which brings its status
    -- and services up to date.
    WITH undone AS (DELETE FROM state.losses WHERE node_id = node::text RETURNING *)
    UPDATE state.allocs AS a
       SET document = CASE WHEN a.id = ANY (kept)
                           THEN a.document - '{DesiredDescription, NextAllocation}'::text[]
                                || '{"DesiredStatus": "run"}'
                           ELSE a.document END
                      || jsonb_build_object('ClientStatus', l.client_status,
                                            'AllocModifyIndex', state.write_index())
      FROM undone AS l
     WHERE a.id = l.alloc_id AND state.is_own(a);
    IF kept = '{}' THEN
        RETURN;
    END IF;
    PERFORM state.withdraw_replacements(kept);

    -- The job may have changed meanwhile.
    PERFORM state.request_eval(j.document, 'node-update')
       FROM state.jobs AS j
      WHERE (namespace, id) IN (SELECT namespace, job_id FROM state.allocs WHERE id = ANY (kept))
        AND type <> 'system';
END $$;

CREATE FUNCTION state.confirm_losses(started uuid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM state.losses) THEN
        DELETE FROM state.losses AS l USING state.allocs AS a
         WHERE a.id = ANY (started) AND l.slot = state.slot(a) AND l.create_index < a.create_index
           AND l.was_wanted;
    END IF;
END $$;
COMMENT ON FUNCTION state.confirm_losses IS
    'These replacements have started, so the losses of the allocations that they replace can no '
    'longer be undone.';

CREATE FUNCTION state.may_come_back(alloc uuid) RETURNS boolean
LANGUAGE plpgsql STABLE COST 100000 AS $$
BEGIN
    RETURN EXISTS (SELECT FROM state.losses AS l
                     JOIN state.nodes AS n ON n.id = l.node_id::uuid
                     JOIN state.allocs AS a ON a.id = l.alloc_id
                     JOIN state.jobs AS j ON (j.namespace, j.id) = (a.namespace, a.job_id)
                    WHERE l.alloc_id = alloc AND l.was_wanted AND NOT j.stopped);
END $$;
COMMENT ON FUNCTION state.may_come_back IS
    'Whether an allocation is lost, and would run again if its node returned.';

CREATE FUNCTION state.is_steady(node uuid, ttl bigint) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM state.heartbeats
                WHERE node_id = node AND unsteady_until < now() AND NOT state.is_late(expires_at, ttl));
COMMENT ON FUNCTION state.is_steady IS
    'False while a node is late with its heartbeat, and for a TTL after. The same fault may have '
    'cut off other nodes, so this one must give them time to return before it replaces their '
    'allocations.';

CREATE FUNCTION api.node_start(node uuid, alloc uuid, ttl bigint, OUT granted boolean)
LANGUAGE plpgsql AS $$
DECLARE
    own state.allocs := state.alloc_of_node(node, alloc);
    ends_loss boolean := EXISTS (SELECT FROM state.losses
                                  WHERE slot = state.slot(own) AND create_index < own.create_index
                                    AND was_wanted);
    writes boolean := ends_loss
                      OR EXISTS (SELECT FROM state.handovers WHERE alloc_id = alloc AND NOT begun);
BEGIN
    IF ends_loss AND NOT state.is_steady(node, ttl) THEN
        granted := false;
        RETURN;
    ELSIF writes THEN
        PERFORM state.write_index();
    END IF;

    -- Read the allocation again: if the lost node returned first, this replacement has been
    -- stopped.
    granted := EXISTS (SELECT FROM state.allocs WHERE id = alloc AND desired_status = 'run');
    IF granted AND writes THEN
        PERFORM state.confirm_losses(ARRAY[alloc]);
        UPDATE state.handovers SET begun = true WHERE alloc_id = alloc;
    END IF;
END $$;
COMMENT ON FUNCTION api.node_start IS 'Whether the node may now start this replacement.';

-- A node asks before it starts a replacement. The start and the undoing of the loss that it would
-- end both take the counter, so only one of the two wins.

CREATE FUNCTION state.may_start(a state.allocs, ttl bigint) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN a.desired_status = 'run' AND NOT EXISTS (
        SELECT FROM state.losses_ended_by(a) AS l
         WHERE NOT state.is_steady(a.node_id::uuid, ttl)
            OR EXISTS (SELECT FROM state.nodes AS n JOIN state.heartbeats AS h ON h.node_id = n.id
                        WHERE n.id = l.node_id::uuid
                          AND state.is_in_contact(n, h, (SELECT looked_at FROM state.heartbeat_watch))));
END $$;
COMMENT ON FUNCTION state.may_start IS
    'False for one that is stopped. One that would end a loss waits while its own node is unsteady, '
    'and while the lost node is in contact, since that is about to get its allocation back.';

CREATE FUNCTION api.nodes_start(nodes uuid[], allocs uuid[], ttl bigint)
RETURNS TABLE (granted boolean) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    verdicts boolean[];
    to_record uuid[];
BEGIN
    -- A start that leaves a record is decided again, under the counter.
    FOR pass IN 1 .. 2 LOOP
        SELECT array_agg(a.verdict ORDER BY place), array_agg(alloc) FILTER (WHERE a.verdict AND a.writes)
          INTO verdicts, to_record
          FROM unnest(nodes, allocs) WITH ORDINALITY AS asked (node, alloc, place)
          LEFT JOIN LATERAL (
              SELECT state.may_start(own, ttl),
                     EXISTS (SELECT FROM state.losses_ended_by(own))
                     OR EXISTS (SELECT FROM state.handovers WHERE alloc_id = alloc AND NOT begun)
                FROM (SELECT * FROM state.allocs WHERE id = alloc OFFSET 0) AS own
               WHERE own.node_id = node::text AND state.is_own(own) OFFSET 0) AS a (verdict, writes) ON true;
        EXIT WHEN to_record IS NULL OR pass = 2;
        PERFORM state.begin_step();
    END LOOP;
    IF to_record IS NOT NULL THEN
        PERFORM state.confirm_losses(to_record);
        UPDATE state.handovers SET begun = true WHERE alloc_id = ANY (to_record);
    END IF;
    RETURN QUERY SELECT unnest(verdicts);
END $$;
COMMENT ON FUNCTION api.nodes_start IS
    'A row for each node: whether it may now start that replacement. NULL if it is not that node''s.';

-- The audit trail. Its rows do not take the counter. An entry is JSON: see src/api/audit.h.

CREATE FUNCTION state.audit(entry jsonb, allowed boolean, outcome text) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    made state.audit;
BEGIN
    made.id := nextval(pg_get_serial_sequence('state.audit', 'id'));
    made.alloc_id := entry->>'AllocID';
    SELECT a.namespace, a.job_id, nullif(a.node_id, '') INTO made.namespace, made.job_id, made.node_id
      FROM state.allocs AS a WHERE a.id = made.alloc_id;
    made.at := clock_timestamp();
    made.accessor_id := entry->>'AccessorID';
    made.token_name := coalesce((SELECT name FROM state.tokens WHERE accessor_id = made.accessor_id),
                                entry->>'Caller');
    made.source := entry->>'Source';
    made.action := entry->>'Action';
    made.node_id := coalesce((entry->>'NodeID')::uuid, made.node_id);
    made.task := left(nullif(entry->>'Task', ''), 256);
    made.detail := entry->>'Detail';
    made.allowed := allowed;
    made.outcome := left(outcome, 512);

    IF NOT allowed AND made.accessor_id IS NULL THEN
        made.ring_slot := nextval('state.audit_ring');
        made.detail := left(made.detail, 1024);
        DELETE FROM state.audit WHERE ring_slot = made.ring_slot;
    END IF;
    INSERT INTO state.audit SELECT made.*;
    RETURN made.id;
END $$;

CREATE FUNCTION api.audit(entry jsonb, allowed boolean, outcome text, OUT id bigint)
LANGUAGE plpgsql AS $$
BEGIN
    id := state.audit(entry, allowed, outcome);
END $$;

CREATE FUNCTION api.audit_decide(row_id bigint, entry jsonb, granted boolean, result text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE state.audit AS a
       SET accessor_id = (entry->>'AccessorID')::uuid,
           token_name = coalesce((SELECT t.name FROM state.tokens AS t
                                   WHERE t.accessor_id = (entry->>'AccessorID')::uuid),
                                 entry->>'Caller'),
           detail = CASE WHEN granted THEN entry->>'Detail' ELSE a.detail END,
           ring_slot = CASE WHEN NOT granted AND NOT entry ? 'AccessorID' THEN a.ring_slot END,
           allowed = granted, outcome = result
     WHERE a.id = row_id AND NOT a.allowed;
    IF granted AND NOT EXISTS (SELECT FROM state.audit WHERE id = row_id) THEN
        PERFORM state.fail(503, 'anonymous refusals have displaced its audit row; try again');
    END IF;
END $$;
COMMENT ON FUNCTION api.audit_decide IS 'For an exec whose token came in its first frame.';

CREATE FUNCTION api.audit_conclude(row_id bigint, result text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE state.audit SET outcome = left(result, 512)
     WHERE id = row_id AND outcome IN ('forwarded', 'awaiting its token');
END $$;

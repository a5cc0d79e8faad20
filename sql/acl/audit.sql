-- The audit trail. Its rows do not take the counter. For an entry's members, see
-- src/api/auth/audit_entry.h.

CREATE FUNCTION state.audit(entries jsonb, allowed boolean, outcome text, slot integer DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO state.audit (accessor_id, token_name, source, action, namespace, job_id, alloc_id,
                             node_id, task, detail, allowed, outcome, ring_slot)
    SELECT "AccessorID",
           coalesce((SELECT name FROM state.tokens WHERE accessor_id = "AccessorID"), "Caller"),
           "Source", "Action", a.namespace, a.job_id, "AllocID",
           coalesce("NodeID", nullif(a.node_id, '')::uuid), left(nullif("Task", ''), 256),
           CASE WHEN slot IS NULL THEN "Detail" ELSE left("Detail", 1024) END,
           allowed, left(outcome, 512), slot
      FROM jsonb_to_recordset(entries) AS ("AccessorID" uuid, "Caller" text, "Source" text,
                                           "Action" text, "AllocID" uuid, "NodeID" uuid,
                                           "Task" text, "Detail" text)
      LEFT JOIN LATERAL (SELECT namespace, job_id, node_id FROM state.allocs
                          WHERE id = "AllocID" OFFSET 0) AS a ON true;
END $$;

CREATE FUNCTION api.audit(entry jsonb, allowed boolean, outcome text, OUT id bigint)
LANGUAGE plpgsql AS $$
DECLARE
    slot integer;
BEGIN
    IF allowed IS NOT TRUE AND NOT entry ? 'AccessorID' THEN
        slot := nextval('state.audit_ring');
        DELETE FROM state.audit WHERE ring_slot = slot;
    END IF;
    PERFORM state.audit(jsonb_build_array(entry), allowed, outcome, slot);
    id := currval(pg_get_serial_sequence('state.audit', 'id'));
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

CREATE FUNCTION state.note_nomads_answers(statuses jsonb) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off AS $$
BEGIN
    UPDATE state.audit
       SET allowed = value::integer < 300, outcome = format('Nomad answered %s', value),
           ring_slot = CASE WHEN value::integer >= 300 THEN ring_slot END
      FROM jsonb_each(statuses) WHERE id = key::bigint AND allowed IS NULL;
END $$;
COMMENT ON FUNCTION state.note_nomads_answers IS
    'Concludes the rows of forwarded requests. `statuses` has Nomad''s, by the id of the row.';

CREATE FUNCTION state.prune_audit(cutoff timestamptz, OUT deleted integer) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    DELETE FROM state.audit
     WHERE id = ANY (ARRAY(SELECT id FROM state.audit WHERE at < cutoff
                            ORDER BY at LIMIT 1000 FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS deleted = ROW_COUNT;
END $$;
COMMENT ON FUNCTION state.prune_audit IS
    'Deletes up to 1000 rows from before `cutoff`. It locks rows, so the transaction must not go on '
    'to take the counter.';

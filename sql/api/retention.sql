-- Pruning history and the audit trail.

CREATE FUNCTION api.history_prune(age bigint, OUT more boolean) LANGUAGE plpgsql AS $$
DECLARE
    batch CONSTANT integer := 1000;
    cutoff timestamptz := now() - age / 1000 * interval '1 microsecond';
    passed state.alloc_history[];
    doomed bigint[];
    copies bigint[];
    counts integer[] := '{}';
    removed integer;
BEGIN
    IF NOT pg_try_advisory_xact_lock('state.alloc_history'::regclass::integer, 0) THEN
        more := false;
        RETURN;
    END IF;

    -- A state that was still an allocation's own at the horizon stays, until the next one passes it.
    passed := ARRAY(SELECT h FROM (SELECT h FROM state.alloc_history AS h
                                    WHERE id > (SELECT id FROM state.history_horizon)
                                    ORDER BY id LIMIT batch) AS oldest
                     WHERE (h).recorded_at < cutoff);
    doomed := ARRAY(SELECT h.id FROM unnest(passed) AS p, LATERAL (
                        SELECT id FROM state.alloc_history
                         WHERE alloc_id = p.alloc_id AND id < p.id + p.gone::integer) AS h);
    DELETE FROM state.alloc_history WHERE id = ANY (doomed);
    DELETE FROM state.alloc_snapshots WHERE history_id = ANY (doomed);
    UPDATE state.history_horizon SET (id, index) = (SELECT max(p.id), max(p.index) FROM unnest(passed) AS p)
     WHERE passed <> '{}';

    DELETE FROM state.task_events
     WHERE ctid = ANY (ARRAY(SELECT ctid FROM state.task_events WHERE recorded_at < cutoff LIMIT batch));
    GET DIAGNOSTICS removed = ROW_COUNT;
    counts := counts || removed;
    DELETE FROM state.audit WHERE id = ANY (ARRAY(SELECT id FROM state.audit WHERE at < cutoff LIMIT batch));
    GET DIAGNOSTICS removed = ROW_COUNT;
    counts := counts || removed;

    -- These are in lists, so their going is a write like any other.
    IF EXISTS (SELECT FROM state.collected_allocs WHERE collected_at < cutoff) THEN
        PERFORM state.log_change('allocs', '{collected}');
        WITH taken AS (DELETE FROM state.collected_allocs
                        WHERE id = ANY (ARRAY(SELECT id FROM state.collected_allocs
                                               WHERE collected_at < cutoff LIMIT batch))
                       RETURNING job_copy)
        SELECT array_agg(job_copy) INTO copies FROM taken;
        PERFORM state.drop_unused_copies(copies);
    END IF;
    more := batch = ANY (counts || cardinality(passed) || coalesce(cardinality(copies), 0));
END $$;
COMMENT ON FUNCTION api.history_prune IS
    'Deletes a batch of what was recorded over `age` nanoseconds ago. Call again while `more`.';

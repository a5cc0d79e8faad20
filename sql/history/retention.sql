-- Retention: the settings that workers must agree on, and pruning history that is older than they
-- allow.

CREATE FUNCTION api.settings_claim(own jsonb) RETURNS TABLE (setting text, longest bigint)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock('state.setting_claims'::regclass::integer, 0);

    -- After a time in which no worker ran, or after a restore, every claim counts as just renewed.
    UPDATE state.setting_claims SET renewed_at = now()
     WHERE (SELECT max(renewed_at) FROM state.setting_claims) < now() - interval '30 s';
    INSERT INTO state.setting_claims SELECT key, (value->'Value')::bigint, now() FROM jsonb_each(own)
        ON CONFLICT (name, value) DO UPDATE SET renewed_at = excluded.renewed_at;
    DELETE FROM state.setting_claims
     WHERE renewed_at < now() - (own->name->'Grace')::bigint / 1000 * interval '1 microsecond';

    RETURN QUERY SELECT name COLLATE "default", max(value) FROM state.setting_claims GROUP BY name;
    PERFORM state.commit_upkeep_locally();
END $$;
COMMENT ON FUNCTION api.settings_claim IS
    'Renews a worker''s claims, given as {name: {Value, Grace}} in nanoseconds, and gives the values '
    'in force. A claim lapses once workers have run for its grace without renewing it.';

CREATE FUNCTION api.history_prune(age bigint, OUT more boolean, OUT states integer,
                                  OUT task_events integer, OUT audit_rows integer,
                                  OUT collected_allocs integer)
LANGUAGE plpgsql AS $$
DECLARE
    batch CONSTANT integer := 1000;
    cutoff timestamptz := now() - age / 1000 * interval '1 microsecond';
    passed state.alloc_history[];
    doomed bigint[];
    copies bigint[];
BEGIN
    IF NOT pg_try_advisory_xact_lock('state.alloc_history'::regclass::integer, 0) THEN
        more := false;
        RETURN;
    END IF;

    -- The horizon is the last row that retention has passed. The state that an allocation had at
    -- the horizon is kept until the horizon passes its next one.
    passed := ARRAY(SELECT h FROM (SELECT h FROM state.alloc_history AS h
                                    WHERE id > (SELECT id FROM state.history_horizon)
                                    ORDER BY id LIMIT batch) AS oldest
                     WHERE (h).recorded_at < cutoff);
    doomed := ARRAY(SELECT h.id FROM unnest(passed) AS p, LATERAL (
                        SELECT id FROM state.alloc_history
                         WHERE alloc_id = p.alloc_id AND id < p.id + p.gone::integer) AS h);
    DELETE FROM state.alloc_history WHERE id = ANY (doomed);
    GET DIAGNOSTICS states = ROW_COUNT;
    DELETE FROM state.alloc_snapshots WHERE history_id = ANY (doomed);
    UPDATE state.history_horizon SET (id, index) = (SELECT max(p.id), max(p.index) FROM unnest(passed) AS p)
     WHERE passed <> '{}';

    UPDATE state.history_horizon
       SET recorded_at = cutoff, partition_span = state.partition_span(now() - cutoff);

    DELETE FROM state.task_events
     WHERE recorded_at < cutoff
       AND ctid = ANY (ARRAY(SELECT ctid FROM state.task_events WHERE recorded_at < cutoff LIMIT batch));
    GET DIAGNOSTICS task_events = ROW_COUNT;
    DELETE FROM state.audit WHERE id = ANY (ARRAY(SELECT id FROM state.audit WHERE at < cutoff LIMIT batch));
    GET DIAGNOSTICS audit_rows = ROW_COUNT;

    -- Lists can show collected allocations, so deleting them must be logged like any other write.
    IF EXISTS (SELECT FROM state.collected_allocs WHERE collected_at < cutoff) THEN
        PERFORM state.log_topic('collected');
        WITH taken AS (DELETE FROM state.collected_allocs
                        WHERE id = ANY (ARRAY(SELECT id FROM state.collected_allocs
                                               WHERE collected_at < cutoff LIMIT batch))
                       RETURNING job_copy)
        SELECT array_agg(job_copy) INTO copies FROM taken;
        PERFORM state.drop_unused_copies(copies);
    END IF;
    collected_allocs := coalesce(cardinality(copies), 0);
    more := batch IN (cardinality(passed), task_events, audit_rows, collected_allocs);
END $$;
COMMENT ON FUNCTION api.history_prune IS
    'Deletes a batch of what was recorded over `age` nanoseconds ago, and counts it. '
    'Call again while `more`.';

-- Retention: the settings that workers must agree on, and pruning history that is older than they
-- allow.
--
-- States and task events are pruned by moving state.history_horizon, which every reader obeys. They
-- leave the disk with their partition (partitions.sql). Collected allocations, audit rows, and a
-- mirror's events and versions of jobs are deleted.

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

CREATE FUNCTION state.prune_batch() RETURNS integer LANGUAGE sql IMMUTABLE RETURN 1000;

CREATE FUNCTION state.next_horizon(horizon timestamptz, cutoff timestamptz) RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN greatest(horizon, least(
        cutoff,
        (SELECT replaced_at FROM state.alloc_history WHERE replaced_at >= horizon AND replaced_at < cutoff
          ORDER BY replaced_at OFFSET state.prune_batch() - 1 LIMIT 1) + interval '1 microsecond',
        (SELECT recorded_at FROM state.task_events WHERE recorded_at >= horizon AND recorded_at < cutoff
          ORDER BY recorded_at OFFSET state.prune_batch() - 1 LIMIT 1) + interval '1 microsecond'));
END $$;
COMMENT ON FUNCTION state.next_horizon IS
    'A time on the way to `cutoff` that passes about a batch of states and of task events.';

CREATE FUNCTION state.prune_collected(doomed uuid[], before timestamptz, OUT deleted integer)
LANGUAGE plpgsql AS $$
DECLARE
    copies bigint[];
BEGIN
    -- Lists can show collected allocations, so deleting them must be logged like any other write.
    PERFORM state.log_topic('collected');
    WITH taken AS (DELETE FROM state.collected_allocs
                    WHERE id = ANY (doomed) AND (collected_at < before) IS TRUE RETURNING job_copy)
    SELECT count(*), array_agg(DISTINCT job_copy) INTO deleted, copies FROM taken;
    PERFORM state.drop_unused_copies(copies);
END $$;

CREATE FUNCTION api.history_prune(age bigint, OUT more boolean, OUT states integer,
                                  OUT task_events integer, OUT audit_rows integer,
                                  OUT collected_allocs integer)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    retention interval := age / 1000 * interval '1 microsecond';
    cutoff timestamptz := now() - retention;
    was state.history_horizon;
    reached timestamptz;
    passed record;
    hidden record;
    expired record;
    goes_back boolean;
    last_event bigint := state.last_expired_event(cutoff);
BEGIN
    IF NOT pg_try_advisory_xact_lock('state.alloc_history'::regclass::integer, 0) THEN
        more := false;
        RETURN;
    END IF;
    SELECT * INTO STRICT was FROM state.history_horizon;
    -- A clock that had jumped ahead left it there, where it would hide all that is new.
    goes_back := was.recorded_at > clock_timestamp();
    IF goes_back THEN
        was.recorded_at := cutoff;
    END IF;
    reached := state.next_horizon(was.recorded_at, cutoff);

    -- A state's event expires with age. The state itself is kept until the next one is that old too.
    SELECT count(*), max(id) AS id, max(index) AS index INTO passed
      FROM (SELECT id, index, recorded_at FROM state.alloc_states WHERE id > was.id
             ORDER BY id LIMIT state.prune_batch()) AS oldest
     WHERE recorded_at < reached;
    SELECT count(*), max(id) AS id, max(index) AS index INTO hidden
      FROM state.alloc_history WHERE replaced_at >= was.recorded_at AND replaced_at < reached;
    SELECT count(*) INTO task_events
      FROM state.task_events WHERE recorded_at >= was.recorded_at AND recorded_at < reached;
    SELECT count(*), max(state_id) AS id, max(state_index) AS index, array_agg(id) AS ids,
           max(collected_at) AS collected_at INTO expired
      FROM (SELECT id, state_id, state_index, collected_at FROM state.collected_allocs
             WHERE collected_at >= was.collected_at AND collected_at < reached
             ORDER BY collected_at LIMIT state.step_rows()) AS oldest;

    -- All of the above was read without the counter, which comes before any row.
    IF expired.count > 0 OR hidden.count > 0 OR goes_back OR last_event IS NOT NULL THEN
        PERFORM state.begin_step();
        PERFORM state.log_topic('history');
        PERFORM state.forget_events(last_event);
    END IF;
    UPDATE state.history_horizon
       SET id = greatest(id, passed.id, hidden.id, expired.id),
           index = greatest(index, passed.index, hidden.index, expired.index),
           recorded_at = reached, partition_span = state.partition_span(retention),
           collected_at = CASE WHEN expired.count = state.step_rows() THEN expired.collected_at
                               ELSE '-infinity' END;
    collected_allocs := CASE WHEN expired.count > 0 THEN state.prune_collected(expired.ids, reached)
                             ELSE 0 END;
    states := hidden.count + collected_allocs;
    audit_rows := state.prune_audit(cutoff);

    more := state.prune_batch() IN (state.prune_job_versions(cutoff), passed.count, audit_rows)
            OR reached < cutoff OR last_event IS NOT NULL OR expired.count = state.step_rows();
    PERFORM state.commit_upkeep_locally();
END $$;
COMMENT ON FUNCTION api.history_prune IS
    'Prunes a batch of what was recorded over `age` nanoseconds ago, and counts it. '
    'Call again while `more`.';

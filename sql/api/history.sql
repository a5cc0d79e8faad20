-- History: triggers record it, whoever writes. Then reading it, and pruning it.

CREATE OR REPLACE FUNCTION state.client_status(given text) RETURNS allocd.client_status
LANGUAGE sql STABLE
RETURN (CASE WHEN given IN ('pending', 'running', 'complete', 'failed', 'lost', 'unknown') THEN given
             WHEN given <> '' THEN 'other' END)::allocd.client_status;

CREATE OR REPLACE FUNCTION state.desired_status(given text) RETURNS allocd.desired_status
LANGUAGE sql STABLE
RETURN (CASE WHEN given IN ('run', 'stop', 'evict') THEN given
             WHEN given <> '' THEN 'other' END)::allocd.desired_status;

CREATE FUNCTION state.record_events(alloc uuid, in_namespace text, job text, task_states jsonb)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO state.task_events (alloc_id, task, time, type, at, namespace, job_id, message,
                                   exit_code, signal, fails_task, details)
    SELECT alloc, left(task.key, 256), coalesce(e."Time", 0), left(coalesce(e."Type", ''), 256),
           state.to_timestamp(e."Time"), in_namespace, job, e."DisplayMessage",
           CASE WHEN e."Type" = 'Terminated' THEN e."ExitCode" END, nullif(e."Signal", 0),
           coalesce(e."FailsTask", false), nullif(e."Details", '{}')
      FROM jsonb_each(nullif(task_states, 'null')) AS task,
           jsonb_to_recordset(jsonb_path_query_array(task.value, '$.Events[*] ? (@ != null)'))
           AS e ("Time" bigint, "Type" text, "DisplayMessage" text, "ExitCode" bigint,
                 "Signal" bigint, "FailsTask" boolean, "Details" jsonb)
        ON CONFLICT DO NOTHING;
END $$;

CREATE FUNCTION state.record_state() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    gone boolean := TG_OP = 'DELETE';
    a state.allocs := CASE WHEN gone THEN OLD ELSE NEW END;
    latest bigint := (SELECT max(id) FROM state.alloc_history WHERE alloc_id = a.id);
    moment timestamptz := coalesce(CASE WHEN NOT gone THEN state.to_timestamp(a.modify_time) END,
                                   clock_timestamp());
    shares numeric;
    megabytes numeric;
BEGIN
    SELECT coalesce(sum((value#>>'{Cpu,CpuShares}')::numeric), 0),
           coalesce(sum((value#>>'{Memory,MemoryMB}')::numeric), 0)
      INTO shares, megabytes
      FROM jsonb_each(nullif(a.document#>'{AllocatedResources,Tasks}', 'null'));
    IF NOT gone AND a.task_states <> coalesce(OLD.task_states, 'null') THEN
        PERFORM state.record_events(a.id, a.namespace, a.job_id, a.document->'TaskStates');
    END IF;

    -- The same state, told better or written further within one transaction, is not a new one.
    IF TG_OP = 'UPDATE' AND NEW.modify_index = OLD.modify_index THEN
        UPDATE state.alloc_history
           SET client_status = state.client_status(a.client_status), job_version = a.job_version,
               desired_status = state.desired_status(a.desired_status),
               cpu = shares, memory_mb = megabytes
         WHERE id = latest;
        UPDATE state.alloc_snapshots SET document = a.document WHERE history_id = latest;
        RETURN NULL;
    END IF;

    IF gone THEN
        INSERT INTO state.collected_allocs SELECT a.*, clock_timestamp();
    ELSIF TG_OP = 'INSERT' THEN
        DELETE FROM state.collected_allocs WHERE id = a.id;
        IF FOUND THEN
            PERFORM state.log_change('allocs', '{collected}');
        END IF;
    END IF;

    -- Clocks may disagree, but no state ends before it began.
    IF latest IS NOT NULL THEN
        UPDATE state.alloc_history SET ended_at = greatest(changed_at, moment) WHERE id = latest
        RETURNING ended_at INTO moment;
    END IF;
    WITH made AS (
        INSERT INTO state.alloc_history (
            alloc_id, index, modify_index, recorded_at, changed_at, event_type, gone, namespace,
            job_id, job_version, task_group, name, node_id, client_status, desired_status, cpu,
            memory_mb, created_at)
        SELECT a.id, CASE WHEN gone THEN state.write_index() ELSE a.written_index END, a.modify_index,
               clock_timestamp(), coalesce(moment, clock_timestamp()),
               CASE WHEN gone THEN 'AllocationDeleted'
                    WHEN TG_OP = 'INSERT' OR (NEW.desired_status, NEW.job_version)
                                             <> (OLD.desired_status, OLD.job_version) THEN 'PlanResult'
                    WHEN (NEW.client_status, NEW.task_states) = (OLD.client_status, OLD.task_states)
                         AND NEW.document->'DesiredTransition'
                             IS DISTINCT FROM OLD.document->'DesiredTransition'
                    THEN 'AllocationUpdateDesiredStatus'
                    ELSE 'AllocationUpdated' END,
               gone, a.namespace, a.job_id, a.job_version, a.task_group, a.name,
               nullif(a.node_id, '')::uuid, state.client_status(a.client_status),
               state.desired_status(a.desired_status), shares, megabytes,
               state.to_timestamp(a.create_time)
        RETURNING id)
    INSERT INTO state.alloc_snapshots SELECT id, a.document FROM made;
    RETURN NULL;
END $$;

CREATE TRIGGER record_state AFTER INSERT OR UPDATE OR DELETE ON state.allocs FOR EACH ROW
    EXECUTE FUNCTION state.record_state();

CREATE FUNCTION api.history_list(q api.listing) RETURNS SETOF api.listed
LANGUAGE plpgsql STABLE AS $$
DECLARE
    start bigint := substring(q.start FROM '^\d{1,18}$');
BEGIN
    RETURN NEXT state.list_head(state.table_index('allocs'));
    RETURN QUERY EXECUTE format($query$
        SELECT 0::bigint, h.id::text COLLATE "C", NULL::text, s.document::text
          FROM state.alloc_history AS h JOIN state.alloc_snapshots AS s ON s.history_id = h.id
         WHERE h.alloc_id = ($1.options->>'alloc')::uuid AND NOT h.gone
           AND state.in_namespaces($1.namespaces, h.namespace) AND ($2 IS NULL OR h.id %s $2)
         ORDER BY h.id %s LIMIT $1.most_rows
    $query$, state.onwards(q), state.direction(q)) USING q, start;
END $$;

CREATE FUNCTION api.events_start(from_index bigint, OUT cursor bigint) LANGUAGE plpgsql STABLE AS $$
DECLARE
    horizon state.history_horizon := (SELECT h FROM state.history_horizon AS h);
BEGIN
    IF from_index BETWEEN 1 AND horizon.index THEN
        PERFORM state.fail(400, format('index %s is too old: events are kept from index %s',
                                       from_index, horizon.index + 1));
    END IF;
    cursor := greatest(horizon.id, coalesce(
        (SELECT id - 1 FROM state.alloc_history WHERE from_index > 0 AND index >= from_index
          ORDER BY index, id LIMIT 1),
        (SELECT max(id) FROM state.alloc_history)));
END $$;
COMMENT ON FUNCTION api.events_start IS 'The cursor before that index; for 0, at the end.';

CREATE FUNCTION api.events_after(after bigint, from_index bigint, namespaces text[], keys text[],
                                 most_rows integer)
RETURNS TABLE (cursor bigint, index bigint, event json) LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF after < (SELECT id FROM state.history_horizon) THEN
        PERFORM state.fail(400, 'the subscriber has fallen behind what is kept');
    END IF;
    RETURN QUERY
    SELECT h.id, h.index,
           (SELECT json_build_object(
                       'FilterKeys', json_build_array(h.job_id, coalesce(s.document->>'DeploymentID', '')),
                       'Index', h.index, 'Key', h.alloc_id, 'Namespace', h.namespace,
                       'Payload', json_build_object('Allocation', s.document),
                       'Topic', 'Allocation', 'Type', h.event_type)
              FROM state.alloc_snapshots AS s
             WHERE s.history_id = h.id AND h.index >= from_index
               AND state.in_namespaces(namespaces, h.namespace)
               AND (keys IS NULL
                    OR keys && ARRAY[h.alloc_id::text, h.job_id COLLATE "default",
                                     s.document->>'DeploymentID']))
      FROM state.alloc_history AS h
     WHERE h.id > after
     ORDER BY h.id LIMIT most_rows;
END $$;
COMMENT ON FUNCTION api.events_after IS
    'The next rows of history. `event` is NULL for one that this subscriber does not get.';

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

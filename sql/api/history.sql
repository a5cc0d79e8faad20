-- History: triggers record it, whoever writes. Then reading it.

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

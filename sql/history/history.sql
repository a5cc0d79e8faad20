-- The history of allocations: a trigger records each state, whoever writes it, and a function lists
-- the states of one allocation.

CREATE FUNCTION state.retime_state(alloc uuid, latest bigint, moment timestamptz, born timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF moment IS NOT NULL THEN
        UPDATE state.alloc_history SET ended_at = greatest(changed_at, moment)
         WHERE id = (SELECT max(id) FROM state.alloc_history WHERE alloc_id = alloc AND id < latest);
        UPDATE state.alloc_history
           SET created_at = born,
               changed_at = coalesce((SELECT ended_at FROM state.alloc_history
                                       WHERE alloc_id = alloc AND id < latest
                                       ORDER BY id DESC LIMIT 1), moment)
         WHERE id = latest;
    END IF;
END $$;
COMMENT ON FUNCTION state.retime_state IS
    'Moves the start of an allocation''s latest state to `moment`, when a fuller record of that '
    'state is imported.';

CREATE FUNCTION state.record_state() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    gone boolean := TG_OP = 'DELETE';
    a state.allocs := CASE WHEN gone THEN OLD ELSE NEW END;
    latest bigint := (SELECT max(id) FROM state.alloc_history WHERE alloc_id = a.id);
    whole jsonb := state.whole(a);
    seen timestamptz := clock_timestamp();
    moment timestamptz := CASE WHEN gone THEN seen ELSE state.changed_at(whole, a.job_copy, seen) END;
    born timestamptz := state.past_time(a.create_time, seen);
    is_retold boolean := TG_OP = 'UPDATE' AND NEW.modify_index = OLD.modify_index;
    reserved record := state.reserved(whole, a.job_copy);
BEGIN
    -- An allocation's CPU and memory never change, so what one record says holds for every state.
    IF NOT state.is_own(a) AND latest IS NOT NULL THEN
        SELECT coalesce(reserved.cpu, cpu) AS cpu, coalesce(reserved.memory_mb, memory_mb) AS memory_mb
          INTO reserved FROM state.alloc_history WHERE id = latest;
        UPDATE state.alloc_history AS h SET cpu = reserved.cpu, memory_mb = reserved.memory_mb
         WHERE h.alloc_id = a.id AND (h.cpu IS NULL AND reserved.cpu IS NOT NULL
                                      OR h.memory_mb IS NULL AND reserved.memory_mb IS NOT NULL);
    END IF;

    -- With an unchanged ModifyIndex this is the same state, from a fuller import or from a later
    -- write in the same transaction. Its row of history is updated, and none is added.
    IF is_retold THEN
        UPDATE state.alloc_history
           SET client_status = state.client_status(a.client_status), job_version = a.job_version,
               desired_status = state.desired_status(a.desired_status),
               cpu = reserved.cpu, memory_mb = reserved.memory_mb
         WHERE id = latest;
        UPDATE state.alloc_snapshots SET document = whole WHERE history_id = latest;
        IF NOT state.is_own(a) THEN
            PERFORM state.retime_state(a.id, latest, moment, born);
        END IF;
        RETURN NULL;
    END IF;

    -- Clocks may disagree, but no state ends before it began.
    IF latest IS NOT NULL THEN
        UPDATE state.alloc_history SET ended_at = greatest(changed_at, coalesce(moment, seen))
         WHERE id = latest
        RETURNING CASE WHEN moment IS NOT NULL THEN ended_at END INTO moment;
    END IF;
    WITH made AS (
        INSERT INTO state.alloc_history (
            alloc_id, index, modify_index, recorded_at, changed_at, event_type, gone, namespace,
            job_id, job_version, task_group, name, node_id, client_status, desired_status, cpu,
            memory_mb, created_at)
        SELECT a.id, CASE WHEN gone THEN state.write_index() ELSE a.written_index END, a.modify_index,
               seen, moment,
               CASE WHEN gone THEN 'AllocationDeleted'
                    WHEN TG_OP = 'INSERT' OR (NEW.desired_status, NEW.job_version)
                                             <> (OLD.desired_status, OLD.job_version) THEN 'PlanResult'
                    WHEN (NEW.client_status, NEW.task_states)
                         IS NOT DISTINCT FROM (OLD.client_status, OLD.task_states)
                         AND NEW.document->'DesiredTransition'
                             IS DISTINCT FROM OLD.document->'DesiredTransition'
                    THEN 'AllocationUpdateDesiredStatus'
                    ELSE 'AllocationUpdated' END,
               gone, a.namespace, a.job_id, a.job_version, a.task_group, a.name,
               nullif(a.node_id, '')::uuid, state.client_status(a.client_status),
               state.desired_status(a.desired_status), reserved.cpu, reserved.memory_mb, born
        RETURNING id)
    INSERT INTO state.alloc_snapshots SELECT id, whole FROM made;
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

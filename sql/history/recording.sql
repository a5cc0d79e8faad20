-- Recording the states of allocations, whoever writes them. See states.sql for where they are kept.
--
-- A row trigger numbers and times each new state, in the allocation's own row. Statement triggers
-- insert the states that a statement ended. Only rare writes change a row of history: a state that
-- is told again, and CPU or memory that becomes known.

CREATE FUNCTION state.next_depth(depth smallint) RETURNS smallint LANGUAGE sql IMMUTABLE
RETURN (depth + 1) % 16;
COMMENT ON FUNCTION state.next_depth IS
    'The depth of the next state. A state that is followed by one of depth 0 is stored as a keyframe.';

CREATE FUNCTION state.reserved_quickly(document jsonb, details jsonb, job bigint,
                                       OUT cpu numeric, OUT memory_mb numeric)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    tasks jsonb := jsonb_path_query_array(details, '$.AllocatedResources.Tasks.*');
BEGIN
    cpu := 0;
    memory_mb := 0;
    FOR place IN 0..jsonb_array_length(tasks) - 1 LOOP
        cpu := cpu + coalesce((tasks->place#>>'{Cpu,CpuShares}')::numeric, 0);
        memory_mb := memory_mb + coalesce((tasks->place#>>'{Memory,MemoryMB}')::numeric, 0);
    END LOOP;
    IF cpu <> 0 AND memory_mb <> 0 THEN
        RETURN;
    ELSIF job IS NULL AND NOT details ?| '{TaskResources, Resources}' THEN
        cpu := nullif(cpu, 0);
        memory_mb := nullif(memory_mb, 0);
    ELSE
        SELECT r.cpu, r.memory_mb INTO cpu, memory_mb FROM state.reserved(document || details, job) AS r;
    END IF;
END $$;
COMMENT ON FUNCTION state.reserved_quickly IS 'As state.reserved, with no query for the usual records.';

CREATE FUNCTION state.fill_in_reserved(alloc uuid, known_cpu numeric, known_memory_mb numeric)
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    UPDATE state.alloc_history
       SET cpu = coalesce(known_cpu, cpu), memory_mb = coalesce(known_memory_mb, memory_mb)
     WHERE alloc_id = alloc AND (cpu IS NULL AND known_cpu IS NOT NULL
                                 OR memory_mb IS NULL AND known_memory_mb IS NOT NULL);
END $$;
COMMENT ON FUNCTION state.fill_in_reserved IS
    'An allocation''s CPU and memory never change, so what one record says holds for every state.';

CREATE FUNCTION state.retell(told state.allocs, retold state.allocs, INOUT moment timestamptz)
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    previous state.alloc_history;
    was record;
BEGIN
    SELECT * INTO previous FROM state.alloc_history WHERE alloc_id = ANY (ARRAY[told.id])
     ORDER BY alloc_id DESC, id DESC LIMIT 1;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    IF NOT previous.is_keyframe THEN
        was := state.apply_delta(previous, told.document, told.details, told.task_states);
        SELECT * INTO previous.document, previous.lacks, previous.details, previous.task_states
          FROM state.delta(was.document, was.details, was.task_states,
                           retold.document, retold.details, retold.task_states);
    END IF;
    IF moment IS NOT NULL THEN
        moment := greatest(previous.changed_at, moment);
    END IF;
    UPDATE state.alloc_history
       SET (document, lacks, details, task_states, ended_at)
           = (previous.document, previous.lacks, previous.details, previous.task_states,
              coalesce(moment, ended_at))
     WHERE id = previous.id AND replaced_at = previous.replaced_at;
END $$;
COMMENT ON FUNCTION state.retell IS
    'Fits the state before an allocation''s present one to a new telling of that: its delta and, '
    'unless `moment` is NULL, its end. Gives the time at which the present state then begins.';

CREATE FUNCTION state.version_row() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    seen timestamptz := clock_timestamp();
    -- With an unchanged ModifyIndex this is the same state, from a fuller import or from a later
    -- write in the same transaction.
    is_retold boolean := NEW.modify_index = OLD.modify_index;
    has_same_resources boolean := NEW.job_copy IS NOT DISTINCT FROM OLD.job_copy
                                  AND state.is_same(NEW.details, OLD.details);
    has_past boolean := TG_OP = 'UPDATE';
    earlier_change timestamptz := OLD.changed_at;
    known_cpu numeric := OLD.reserved_cpu;
    known_memory_mb numeric := OLD.reserved_memory_mb;
    moment timestamptz;
    reserved record;
BEGIN
    IF is_retold THEN
        IF has_same_resources AND state.is_same(NEW.document, OLD.document)
           AND NEW.task_states IS NOT DISTINCT FROM OLD.task_states THEN
            RETURN NEW;
        END IF;
    END IF;
    IF NEW.id <> OLD.id THEN
        RAISE EXCEPTION 'an allocation''s ID never changes: insert another, and delete this one';
    END IF;

    -- An import may bring back what was collected.
    IF NOT has_past AND NOT state.is_own(NEW) THEN
        SELECT changed_at, reserved_cpu, reserved_memory_mb
          INTO earlier_change, known_cpu, known_memory_mb FROM state.collected_allocs WHERE id = NEW.id;
        has_past := FOUND;
    END IF;

    IF NOT has_same_resources THEN
        reserved := state.reserved_quickly(NEW.document, NEW.details, NEW.job_copy);
        NEW.reserved_cpu := coalesce(reserved.cpu, known_cpu);
        NEW.reserved_memory_mb := coalesce(reserved.memory_mb, known_memory_mb);
        IF has_past AND (known_cpu IS NULL AND reserved.cpu IS NOT NULL
                         OR known_memory_mb IS NULL AND reserved.memory_mb IS NOT NULL) THEN
            PERFORM state.fill_in_reserved(NEW.id, NEW.reserved_cpu, NEW.reserved_memory_mb);
        END IF;
    END IF;

    moment := state.to_timestamp(greatest(NEW.modify_time, 0));
    IF (moment <= seen) IS NOT TRUE THEN
        moment := state.changed_at(state.whole(NEW.document, NEW.details, NEW.task_states),
                                   NEW.job_copy, seen);
    END IF;

    IF is_retold THEN
        moment := state.retell(OLD, NEW, CASE WHEN NOT state.is_own(NEW) THEN moment END);
        IF moment IS NOT NULL THEN
            NEW.changed_at := moment;
            NEW.created_at := state.past_time(NEW.create_time, seen);
        END IF;
        RETURN NEW;
    END IF;

    NEW.state_id := nextval('state.state_ids');
    NEW.state_index := NEW.written_index;
    NEW.state_depth := coalesce(state.next_depth(OLD.state_depth), 0);
    NEW.recorded_at := seen;
    -- Clocks may disagree, but no state begins before the one before it.
    NEW.changed_at := CASE WHEN moment < earlier_change THEN earlier_change ELSE moment END;
    NEW.created_at := state.to_timestamp(greatest(NEW.create_time, 0));
    IF NEW.created_at > seen THEN
        NEW.created_at := state.past_time(NEW.create_time, seen);
    END IF;
    NEW.state_event := CASE
        WHEN TG_OP = 'INSERT' OR NEW.desired_status <> OLD.desired_status
             OR NEW.job_version <> OLD.job_version THEN 'PlanResult'::state.alloc_event
        WHEN NEW.client_status = OLD.client_status
             AND NEW.task_states IS NOT DISTINCT FROM OLD.task_states
             AND NEW.document->'DesiredTransition' IS DISTINCT FROM OLD.document->'DesiredTransition'
        THEN 'AllocationUpdateDesiredStatus'
        ELSE 'AllocationUpdated' END;
    RETURN NEW;
END $$;

-- Triggers fire in the order of their names, and this one must see the row as it will be stored.
CREATE TRIGGER version_row BEFORE INSERT OR UPDATE ON state.allocs FOR EACH ROW
    EXECUTE FUNCTION state.version_row();

-- The session keeps the plan, so a nested loop that suited one row would be used for thousands.
CREATE FUNCTION state.record_replaced() RETURNS trigger LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_nestloop = off SET enable_mergejoin = off
SET jit = off AS $$
DECLARE
    seen timestamptz := state.ensure_partition('state.alloc_history', clock_timestamp());
BEGIN
    INSERT INTO state.alloc_history (
        id, index, modify_index, job_version, recorded_at, replaced_at, changed_at, ended_at,
        created_at, alloc_id, node_id, event, client_status, desired_status, depth, is_keyframe,
        namespace, job_id, task_group, name, deployment_id, cpu, memory_mb,
        document, lacks, details, task_states)
    SELECT o.state_id, o.state_index, o.modify_index, o.job_version, o.recorded_at, seen, o.changed_at,
           coalesce(n.changed_at, greatest(o.changed_at, n.recorded_at)),
           o.created_at, o.id, nullif(o.node_id, '')::uuid, o.state_event,
           state.client_status(o.client_status), state.desired_status(o.desired_status),
           o.state_depth, n.state_depth = 0, o.namespace, o.job_id, o.task_group, o.name, o.deployment_id,
           coalesce(o.reserved_cpu, n.reserved_cpu), coalesce(o.reserved_memory_mb, n.reserved_memory_mb),
           CASE WHEN n.state_depth = 0 THEN o.document ELSE d.document END,
           CASE WHEN n.state_depth > 0 THEN d.lacks END,
           CASE WHEN n.state_depth = 0 THEN o.details ELSE d.details END,
           CASE WHEN n.state_depth = 0 THEN o.task_states ELSE d.task_states END
      FROM old_rows AS o JOIN new_rows AS n ON n.id = o.id AND n.state_id <> o.state_id,
           state.delta(o.document, o.details, o.task_states, n.document, n.details, n.task_states) AS d;
    RETURN NULL;
END $$;

CREATE TRIGGER record_replaced AFTER UPDATE ON state.allocs
    REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows EXECUTE FUNCTION state.record_replaced();

-- The trigger keep_collected has just copied each row, so the delta is empty.
CREATE FUNCTION state.record_collected() RETURNS trigger LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    INSERT INTO state.alloc_history (
        id, index, modify_index, job_version, recorded_at, replaced_at, changed_at, ended_at,
        created_at, alloc_id, node_id, event, client_status, desired_status, depth, is_keyframe,
        namespace, job_id, task_group, name, deployment_id, cpu, memory_mb, document)
    SELECT o.state_id, o.state_index, o.modify_index, o.job_version, o.recorded_at, c.collected_at,
           o.changed_at, c.changed_at, o.created_at, o.id, nullif(o.node_id, '')::uuid, o.state_event,
           state.client_status(o.client_status), state.desired_status(o.desired_status),
           o.state_depth, false, o.namespace, o.job_id, o.task_group, o.name, o.deployment_id,
           o.reserved_cpu, o.reserved_memory_mb, '{}'
      FROM old_rows AS o,
           LATERAL (SELECT collected_at, changed_at FROM state.collected_allocs
                     WHERE id = o.id OFFSET 0) AS c;
    RETURN NULL;
END $$;

CREATE TRIGGER record_collected AFTER DELETE ON state.allocs REFERENCING OLD TABLE AS old_rows
    EXECUTE FUNCTION state.record_collected();

-- The states before a collected allocation's row rest on it. So unless retention has passed it, it
-- becomes a keyframe when it goes, as it does when an import brings the allocation back.
CREATE FUNCTION state.record_returned() RETURNS trigger LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    horizon timestamptz;
    seen timestamptz;
BEGIN
    IF NOT EXISTS (SELECT FROM old_rows) THEN
        RETURN NULL;
    END IF;
    horizon := (SELECT recorded_at FROM state.history_horizon);
    seen := state.ensure_partition('state.alloc_history', clock_timestamp());
    INSERT INTO state.alloc_history (
        id, index, modify_index, job_version, recorded_at, replaced_at, changed_at, ended_at,
        created_at, alloc_id, node_id, event, client_status, desired_status, depth, is_keyframe,
        namespace, job_id, task_group, name, deployment_id, cpu, memory_mb,
        document, details, task_states)
    SELECT o.state_id, o.state_index, o.modify_index, o.job_version, o.collected_at, seen, o.changed_at,
           coalesce(n.changed_at, greatest(o.changed_at, coalesce(n.recorded_at, seen))),
           o.created_at, o.id, nullif(o.node_id, '')::uuid, 'AllocationDeleted',
           state.client_status(o.client_status), state.desired_status(o.desired_status),
           o.state_depth, true, o.namespace, o.job_id, o.task_group, o.name, o.deployment_id,
           coalesce(o.reserved_cpu, n.reserved_cpu), coalesce(o.reserved_memory_mb, n.reserved_memory_mb),
           o.document, o.details, o.task_states
      FROM old_rows AS o
      LEFT JOIN LATERAL (SELECT changed_at, recorded_at, reserved_cpu, reserved_memory_mb
                           FROM state.allocs WHERE id = o.id OFFSET 0) AS n ON true
     WHERE o.collected_at >= horizon;
    RETURN NULL;
END $$;

CREATE TRIGGER record_returned AFTER DELETE ON state.collected_allocs
    REFERENCING OLD TABLE AS old_rows EXECUTE FUNCTION state.record_returned();

CREATE FUNCTION state.delete_all() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('DELETE FROM %s', TG_RELID::regclass);
    RETURN NULL;
END $$;
COMMENT ON FUNCTION state.delete_all IS 'Has a TRUNCATE leave the same history as a DELETE.';

CREATE TRIGGER delete_all BEFORE TRUNCATE ON state.allocs EXECUTE FUNCTION state.delete_all();
CREATE TRIGGER delete_all BEFORE TRUNCATE ON state.collected_allocs EXECUTE FUNCTION state.delete_all();

-- Collected allocations. The last row of an allocation that leaves state.allocs is kept in
-- state.collected_allocs, until retention removes it or an import brings the allocation back.

CREATE FUNCTION state.keep_collected() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    seen timestamptz := state.ensure_partition('state.alloc_history', clock_timestamp());
BEGIN
    INSERT INTO state.collected_allocs (
        id, create_index, modify_index, written_index, create_time, modify_time, finish_time,
        namespace, job_id, task_group, node_id, deployment_id, name, eval_id, client_status,
        desired_status, job_copy, job_type, job_version, imported, fidelity, stub_digest, document,
        details, task_states, collected_at,
        state_id, state_index, state_depth, changed_at, created_at, reserved_cpu, reserved_memory_mb)
    SELECT id, create_index, modify_index, written_index, create_time, modify_time, finish_time,
           namespace, job_id, task_group, node_id, deployment_id, name, eval_id, client_status,
           desired_status, job_copy, job_type, job_version, imported, fidelity, stub_digest, document,
           details, task_states, seen,
           -- The row is also the allocation's last state: see sql/history/states.sql.
           nextval('state.state_ids'), (SELECT state.write_index()), state_depth + 1,
           greatest(changed_at, seen), created_at, reserved_cpu, reserved_memory_mb
      FROM old_rows;
    RETURN NULL;
END $$;

CREATE FUNCTION state.forget_collected() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off AS $$
BEGIN
    DELETE FROM state.collected_allocs WHERE id = ANY (ARRAY(SELECT id FROM new_rows));
    IF FOUND THEN
        PERFORM state.log_topic('collected');
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER keep_collected AFTER DELETE ON state.allocs REFERENCING OLD TABLE AS old_rows
    EXECUTE FUNCTION state.keep_collected();
CREATE TRIGGER forget_collected AFTER INSERT ON state.allocs REFERENCING NEW TABLE AS new_rows
    EXECUTE FUNCTION state.forget_collected();

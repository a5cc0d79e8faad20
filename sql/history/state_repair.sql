-- Working out the times and resources of an allocation's states again, from the states themselves,
-- for sql/ingest/repairs.sql.

CREATE FUNCTION state.states_as_told(alloc uuid, job bigint)
RETURNS TABLE (id bigint, cpu numeric, memory_mb numeric, created_at timestamptz,
               changed_at timestamptz, ended_at timestamptz)
LANGUAGE sql STABLE AS $$
    WITH told AS (
        SELECT s.id, s.recorded_at, r.cpu, r.memory_mb,
               state.past_time((s.document->>'CreateTime')::bigint, s.recorded_at) AS created_at,
               CASE WHEN s.gone THEN s.recorded_at
                    ELSE state.changed_at(s.document, job, s.recorded_at) END AS moment
          FROM (SELECT id, recorded_at, gone, document::jsonb FROM state.whole_states(alloc) OFFSET 0) AS s,
               state.reserved(s.document, job) AS r
    ), begun AS (
        SELECT id, recorded_at, created_at, coalesce(cpu, max(cpu) OVER ()) AS cpu,
               coalesce(memory_mb, max(memory_mb) OVER ()) AS memory_mb,
               CASE WHEN moment IS NOT NULL THEN max(moment) OVER (ORDER BY id) END AS changed_at
          FROM told
    )
    SELECT id, cpu, memory_mb, created_at, changed_at,
           lead(coalesce(changed_at, recorded_at)) OVER (ORDER BY id)
      FROM begun
$$;

CREATE FUNCTION state.repair_states(alloc uuid) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    job bigint := coalesce((SELECT job_copy FROM state.allocs WHERE id = alloc),
                           (SELECT job_copy FROM state.collected_allocs WHERE id = alloc));
    t record;
BEGIN
    FOR t IN SELECT told.*, told.id IS DISTINCT FROM (SELECT state_id FROM state.allocs WHERE id = alloc)
                            AS is_past
               FROM state.states_as_told(alloc, job) AS told,
                    LATERAL (SELECT * FROM state.alloc_states WHERE id = told.id OFFSET 0) AS s
              WHERE (s.cpu, s.memory_mb, s.created_at, s.changed_at, s.ended_at) IS DISTINCT FROM
                    (told.cpu, told.memory_mb, told.created_at, told.changed_at,
                     coalesce(told.ended_at, s.ended_at))
    LOOP
        IF t.is_past THEN
            UPDATE state.alloc_history
               SET (cpu, memory_mb, created_at, changed_at, ended_at)
                   = (t.cpu, t.memory_mb, t.created_at, t.changed_at, coalesce(t.ended_at, ended_at))
             WHERE id = t.id;
            UPDATE state.collected_allocs
               SET (reserved_cpu, reserved_memory_mb, created_at, changed_at)
                   = (t.cpu, t.memory_mb, t.created_at, t.changed_at)
             WHERE state_id = t.id;
        ELSE
            PERFORM state.keep_indexes(true);
            UPDATE state.allocs
               SET (reserved_cpu, reserved_memory_mb, created_at, changed_at)
                   = (t.cpu, t.memory_mb, t.created_at, t.changed_at)
             WHERE id = alloc;
            PERFORM state.keep_indexes(false);
        END IF;
    END LOOP;
END $$;

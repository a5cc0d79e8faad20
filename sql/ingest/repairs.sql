-- Works out again, from their stored documents, the rows of the allocations that a migration has
-- listed in state.allocs_to_repair. A migration cannot do so itself: it runs before the functions.

CREATE FUNCTION state.repair_documents() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM state.write_index();
    PERFORM state.keep_indexes(true);
    UPDATE state.allocs SET details = state.complete_alloc(details)
     WHERE id IN (TABLE state.allocs_to_repair) AND details <> state.complete_alloc(details);
    PERFORM state.complete_jobs(ARRAY(TABLE state.allocs_to_repair));
    PERFORM state.keep_indexes(false);
END $$;

CREATE FUNCTION state.allocs_with_odd_events() RETURNS SETOF uuid LANGUAGE sql STABLE AS $$
    SELECT alloc_id FROM state.task_events WHERE at IS NULL OR at > recorded_at
     UNION
    SELECT alloc_id FROM state.task_events GROUP BY alloc_id, task, time::float8, type, message
    HAVING count(*) > 1
     UNION
    SELECT r.id
      FROM state.allocs_to_repair AS r, state.whole_states(r.id) AS s,
           jsonb_each(nullif(s.document::jsonb->'TaskStates', 'null')) AS task
     WHERE (SELECT count(*) > count(DISTINCT time)
              FROM jsonb_path_query(task.value, '$.Events[*].Time') AS time)
$$;
COMMENT ON FUNCTION state.allocs_with_odd_events IS
    'The allocations with an event whose time is missing, in the future, rounded, or the same as '
    'another''s.';

-- Records an allocation's task events again, from its stored states. Events that no stored state
-- holds any more stay as they are.
CREATE FUNCTION state.repair_events(alloc uuid) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    kept record;
BEGIN
    DELETE FROM state.task_events
     WHERE alloc_id = alloc AND (task, time::float8, state.event_digest(type, message)) IN (
               SELECT left(key, 256), e.time::float8, e.digest
                 FROM state.whole_states(alloc) AS s,
                      jsonb_each(nullif(s.document::jsonb->'TaskStates', 'null')),
                      state.events_of(value) AS e);
    FOR kept IN SELECT s.document, lag(s.document->>'TaskStates') OVER (ORDER BY h.id) AS earlier,
                       h.recorded_at, h.namespace, h.job_id
                  FROM state.alloc_states AS h
                  JOIN (SELECT id, document::jsonb FROM state.whole_states(alloc)) AS s USING (id)
                 WHERE h.alloc_id = alloc ORDER BY h.id
    LOOP
        PERFORM state.record_windows(ARRAY[ROW(
            alloc, kept.namespace, kept.job_id, NULL, kept.document->>'TaskStates', kept.earlier,
            state.changed_at(kept.document, NULL, kept.recorded_at),
            kept.recorded_at)::api.event_windows]);
    END LOOP;
END $$;

DO $$
BEGIN
    IF EXISTS (TABLE state.allocs_to_repair) THEN
        -- The planner takes each function over JSON for a large table, and would compile every call.
        SET LOCAL jit = off;
        ANALYZE state.allocs_to_repair, state.task_events, state.alloc_history;
        PERFORM state.repair_documents();
        PERFORM state.repair_states(id) FROM state.allocs_to_repair;
        PERFORM state.repair_events(id)
           FROM (TABLE state.allocs_to_repair INTERSECT SELECT state.allocs_with_odd_events()) AS odd;
        DELETE FROM state.allocs_to_repair;
    END IF;
END $$;

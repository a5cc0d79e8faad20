-- An import keeps one state of an allocation, but each of its records may hold other events.

CREATE FUNCTION state.stage_task_states() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO state.staged_task_states
    SELECT s.id, (s.ranks->'tasks')::numeric, s.document
      FROM state.staged_allocs AS s
      LEFT JOIN LATERAL (SELECT state.is_own(allocs), fidelity FROM state.allocs
                          WHERE id = s.id OFFSET 0) AS a ON true
     WHERE a.is_own IS NOT TRUE AND s.document ? 'TaskStates'
       AND (div((s.ranks->'tasks')::numeric, 100) < div((a.fidelity->'tasks')::numeric, 100)
            OR (SELECT count(*) FROM state.staged_allocs WHERE id = s.id) > 1);
END $$;

CREATE FUNCTION state.staged_events_are_news() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN state.has_new_events(ARRAY(SELECT document FROM state.staged_task_states ORDER BY id, rank));
END $$;

CREATE FUNCTION state.record_staged_events() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM state.record_passing_events(
        ARRAY(SELECT document FROM state.staged_task_states ORDER BY id, rank));
END $$;

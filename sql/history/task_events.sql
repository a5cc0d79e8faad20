-- Recording each task event once. A record holds only a window of a task's last ten events, and an
-- event has no id: several may share a time, or have none.
--
-- An event is identified by its time, its text, and how many identical ones came before. Where the
-- time cannot tell a new event from an old one, the window is compared with the one before it to
-- find their overlap.

CREATE FUNCTION state.events_of(task_state jsonb)
RETURNS TABLE (place bigint, "time" bigint, type text, digest bigint, event jsonb)
LANGUAGE sql IMMUTABLE AS $$
    SELECT place, greatest((event->>'Time')::bigint, 0), type,
           hashtextextended(concat(type, ' ', event->>'DisplayMessage'), 0), event
      FROM jsonb_path_query(task_state, '$.Events[*] ? (@ != null)') WITH ORDINALITY AS e (event, place),
           left(coalesce(event->>'Type', ''), 256) AS type
$$;

CREATE FUNCTION state.window_overlap(earlier jsonb, later jsonb) RETURNS integer
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    most CONSTANT integer := 1000;
    ending bigint[] := ARRAY(SELECT time # digest FROM state.events_of(earlier) ORDER BY place);
    beginning bigint[] := ARRAY(SELECT time # digest FROM state.events_of(later) ORDER BY place);
BEGIN
    FOR size IN REVERSE least(cardinality(ending), cardinality(beginning), most)..1 LOOP
        IF ending[cardinality(ending) - size + 1:] = beginning[:size] THEN
            RETURN size;
        END IF;
    END LOOP;
    RETURN 0;
END $$;
COMMENT ON FUNCTION state.window_overlap IS
    'How many events at the end of a task''s `earlier` state are repeated at the start of its '
    '`later` one.';

CREATE FUNCTION state.unrecorded_events(alloc uuid, of_task text, given jsonb, earlier jsonb)
RETURNS TABLE (place bigint, copy bigint) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    overlap integer := CASE WHEN earlier IS NULL THEN 0 ELSE state.window_overlap(earlier, given) END;
    follows boolean := overlap > 0 OR earlier IS NOT NULL AND given#>'{Events,9}' IS NOT NULL
                                      AND given#>'{Events,10}' IS NULL;
    last_time bigint := greatest((earlier#>>'{Events,-1,Time}')::bigint, 0);
BEGIN
    RETURN QUERY
    WITH events AS (
        SELECT e.place, e.time, e.digest,
               row_number() OVER alike AS among_all,
               count(*) FILTER (WHERE e.place > overlap) OVER alike AS among_new
          FROM state.events_of(given) AS e
        WINDOW alike AS (PARTITION BY e.time, e.digest ORDER BY e.place)
    )
    SELECT e.place, CASE WHEN is_new THEN held.copies + e.among_new ELSE e.among_all END
      FROM events AS e,
           LATERAL (SELECT follows AND e.time IN (0, last_time)) AS laid_over (is_new),
           LATERAL (SELECT coalesce(max(s.copy), 0) FROM state.task_events AS s
                     WHERE (s.alloc_id, s.task, s.time, s.digest)
                           = (alloc, of_task, e.time, e.digest)) AS held (copies)
     WHERE e.place > overlap AND (is_new OR e.among_all > held.copies)
       -- A tool that keeps numbers as doubles gives the same event a slightly different time: one of
       -- at most 17 digits, or the double in full.
       AND (overlap > 0 OR NOT EXISTS (
                SELECT FROM state.task_events AS s
                 WHERE s.alloc_id = alloc AND s.task = of_task AND s.digest = e.digest
                   AND s.time BETWEEN e.time - 1024 AND least(e.time, 9e18::bigint) + 1024
                   AND s.time::float8 = e.time::float8 AND s.time NOT IN (SELECT time FROM events)
                   AND 0 IN (s.time % 100, s.time % 256, e.time % 100, e.time % 256)));
END $$;
COMMENT ON FUNCTION state.unrecorded_events IS
    'Which events of a task''s `given` state have no row yet. `earlier` is the newest state whose '
    'events are recorded, or NULL if there is none or `given` does not come after it.';

CREATE FUNCTION state.record_events(alloc uuid, in_namespace text, job text, task_states jsonb,
                                    earlier_states jsonb DEFAULT NULL, moment timestamptz DEFAULT NULL,
                                    seen timestamptz DEFAULT clock_timestamp())
RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    INSERT INTO state.task_events (alloc_id, task, time, type, digest, copy, at, about, recorded_at,
                                   namespace, job_id, message, exit_code, signal, fails_task, details)
    SELECT alloc, left(task.key, 256), e.time, e.type, e.digest, e.copy, e.at, e.about, seen,
           in_namespace, job, event->>'DisplayMessage',
           CASE WHEN e.type = 'Terminated' THEN (event->>'ExitCode')::bigint END,
           nullif((event->>'Signal')::bigint, 0), coalesce(event->'FailsTask' = 'true', false),
           nullif(nullif(event->'Details', '{}'), 'null')
      FROM jsonb_each(nullif(task_states, 'null')) AS task,
           LATERAL (
               SELECT *, coalesce(at, greatest(
                             coalesce(min(at) OVER (ORDER BY place DESC),
                                      greatest(max(at) OVER (ORDER BY place), moment), seen),
                             (SELECT max(s.about) FROM state.task_events AS s
                               WHERE s.alloc_id = alloc AND s.task = left(task.key, 256)
                                 AND earlier_states IS NOT NULL))) AS about
                 FROM state.events_of(task.value) AS w
                 LEFT JOIN state.unrecorded_events(alloc, left(task.key, 256), task.value,
                                                   earlier_states->task.key) USING (place),
                      state.past_time(w.time, seen) AS at) AS e
     WHERE task.value IS DISTINCT FROM earlier_states->task.key AND e.copy IS NOT NULL
     ORDER BY task.key, e.place
        ON CONFLICT DO NOTHING;
END $$;
COMMENT ON FUNCTION state.record_events IS
    'Records the new events of an allocation whose state began at `moment`. The caller holds the '
    'counter.';

CREATE FUNCTION state.record_events_of(document jsonb, earlier_states jsonb, seen timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    alloc uuid := document->>'ID';
    -- The row's namespace differs from the document's once that has been deleted.
    held_in text := coalesce((SELECT namespace FROM state.allocs WHERE id = alloc),
                             (SELECT namespace FROM state.collected_allocs WHERE id = alloc),
                             document->>'Namespace');
BEGIN
    PERFORM state.record_events(alloc, held_in, coalesce(document->>'JobID', ''), document->'TaskStates',
                                earlier_states, state.changed_at(document, NULL, seen), seen);
END $$;

-- An import keeps one state of an allocation, but each of its records may hold other events. The
-- next three functions record those too.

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
    RETURN EXISTS (SELECT FROM state.staged_task_states AS s, jsonb_each(s.document->'TaskStates'),
                               state.unrecorded_events(s.id, left(key, 256), value, NULL));
END $$;

CREATE FUNCTION state.record_staged_events() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    staged record;
    alloc uuid;
    newest_index numeric;
    newest jsonb;
BEGIN
    FOR staged IN SELECT id, div(rank, 100) AS index, document FROM state.staged_task_states
                   ORDER BY id, rank
    LOOP
        IF staged.id IS DISTINCT FROM alloc THEN
            alloc := staged.id;
            SELECT div((fidelity->'tasks')::numeric, 100), document->'TaskStates'
              INTO newest_index, newest
              FROM (SELECT fidelity, document FROM state.allocs WHERE id = alloc
                     UNION ALL
                    SELECT fidelity, document FROM state.collected_allocs WHERE id = alloc) AS held;
        END IF;
        PERFORM state.record_events_of(
            staged.document, CASE WHEN staged.index > newest_index THEN newest END, clock_timestamp());
        IF staged.index >= coalesce(newest_index, 0) THEN
            newest_index := staged.index;
            newest := staged.document->'TaskStates';
        END IF;
    END LOOP;
END $$;

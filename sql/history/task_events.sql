-- Recording each task event once. A record holds only a window of a task's last ten events, and an
-- event has no id: several may share a time, or have none.
--
-- Mostly a window begins with the task's last recorded events, and the rest of it is new. Any other
-- window is irregular, and event_matching.sql finds what is new in it. Writers hold the counter, so
-- nobody records an event between the look and the insert.

-- The task states of one record of an allocation. They are JSON text, parsed only if needed.
CREATE TYPE api.event_windows AS (
    alloc_id    uuid,
    namespace   text,
    job_id      text,
    create_time bigint,
    given       text,
    earlier     text,        -- the recorded states that `given` is known to come after, or NULL
    moment      timestamptz, -- when the record's state began
    seen        timestamptz  -- when it is recorded
);

-- Parsing is the largest cost of recording, and these members are half of a usual event. The text
-- can match nowhere else: its quotes are unescaped, and an event's Details hold no number.
CREATE FUNCTION state.parse_for_events(task_states text) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN replace(task_states COLLATE "C",
               ', "KillError": "", "KillReason": "", "SetupError": "", "StartDelay": 0, "TaskSignal": ""'
               ', "VaultError": "", "DriverError": "", "KillTimeout": 0, "DownloadError": ""'
               ', "DriverMessage": "", "FailedSibling": "", "GenericSource": "", "RestartReason": ""',
               '')::jsonb;
COMMENT ON FUNCTION state.parse_for_events IS
    'Task states as jsonb, perhaps without some empty members of events that are not recorded.';

CREATE FUNCTION state.new_events(w api.event_windows, since timestamptz)
RETURNS TABLE (task text, place bigint, at timestamptz, about timestamptz, event jsonb)
LANGUAGE sql STABLE AS $$
    SELECT t.name, e.*
      FROM (SELECT key, left(key, 256) AS name, value, nullif(value->'Events', 'null') AS events
              FROM jsonb_each(nullif(state.parse_for_events(w.given), 'null')) OFFSET 0) AS t,
           LATERAL (
               SELECT array_agg(time # digest) AS keys, min(time) AS first, max(time) AS last
                 FROM (SELECT state.event_time(event) AS time,
                              state.event_digest(state.event_type(event), event->>'DisplayMessage')
                         FROM (SELECT jsonb_array_elements(t.events)) AS each_one (event)
                       OFFSET 0) AS keyed (time, digest)) AS given,
           LATERAL (
               SELECT count(*) = 0 AS is_empty,
                      array_agg(time # state.event_digest(type, message) ORDER BY about, id)
                          FILTER (WHERE time >= given.first - 1024 OR at IS NULL) AS keys
                 FROM (SELECT id, time, at, about, type, message FROM state.task_events AS s
                        WHERE s.alloc_id = w.alloc_id AND s.task = t.name AND s.recorded_at >= since
                        ORDER BY s.about DESC, s.id DESC
                        LIMIT coalesce(cardinality(given.keys), 0)) AS newest) AS held,
           -- How many of the window's events are recorded, or NULL if it is irregular. As a
           -- subquery, `earlier` is parsed once for all tasks, and only if one of them needs it.
           LATERAL (
               SELECT CASE WHEN given.first = 0 OR state.past_time(given.last, w.seen) IS NULL THEN NULL
                           WHEN held.keys = given.keys[:cardinality(held.keys)]
                           THEN cardinality(held.keys)
                           WHEN held.is_empty
                                AND (SELECT w.earlier::jsonb)->t.key->'Events'->0 IS NULL THEN 0 END
               OFFSET 0) AS recorded (events),
           LATERAL (
               SELECT n + 1::bigint, at, at, event
                 FROM (SELECT n, event, least(state.to_timestamp(state.event_time(event)), w.seen) AS at
                         FROM (SELECT n, t.events->n AS event
                                 FROM (SELECT generate_series(recorded.events,
                                                              cardinality(given.keys) - 1)) AS rest (n)
                               OFFSET 0) AS picked
                       OFFSET 0) AS timed
                UNION ALL
               SELECT * FROM state.irregular_events(w.alloc_id, t.name, t.value,
                                                    (SELECT w.earlier::jsonb)->t.key, w.moment, w.seen)
                WHERE recorded.events IS NULL AND given.keys IS NOT NULL) AS e
    OFFSET 0
$$;
COMMENT ON FUNCTION state.new_events IS
    'The events of a record that have no row yet. The allocation has none recorded before `since`.';

CREATE FUNCTION state.no_events_before(windows api.event_windows[]) RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT min(coalesce(state.past_time(create_time, seen), '-infinity')) - interval '24 hours'
              FROM unnest(windows));
END $$;
COMMENT ON FUNCTION state.no_events_before IS
    'A time before which these allocations did not exist, even by a wrong clock. It spares a look '
    'into each older partition.';

CREATE FUNCTION state.record_windows(windows api.event_windows[]) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_memoize = off SET jit = off AS $$
DECLARE
    since timestamptz := state.no_events_before(windows);
BEGIN
    PERFORM state.ensure_partition('state.task_events', (windows[1]).seen);
    INSERT INTO state.task_events (alloc_id, time, at, about, recorded_at, task, type, namespace,
                                   job_id, message, fails_task, exit_code, signal, details)
    SELECT w.alloc_id, state.event_time(event), e.at, e.about, w.seen, e.task, state.event_type(event),
           w.namespace, w.job_id, event->>'DisplayMessage', coalesce(event->'FailsTask' = 'true', false),
           CASE WHEN event->>'Type' = 'Terminated' THEN (event->>'ExitCode')::bigint END,
           nullif((event->>'Signal')::bigint, 0), nullif(nullif(event->'Details', '{}'), 'null')
      FROM unnest(windows) AS w, state.new_events(w, since) AS e
     ORDER BY w.alloc_id, e.task COLLATE "C", e.place;
END $$;
COMMENT ON FUNCTION state.record_windows IS
    'Records the new events of these records, which were seen at one time and are each of another '
    'allocation. The caller holds the counter.';

-- Events that never reach a stored row: those of a record that an import passes over, and those
-- before the last ten of an agent's report.

CREATE FUNCTION state.passing_windows(records jsonb[])
RETURNS TABLE (turn bigint, windows api.event_windows) LANGUAGE sql STABLE AS $$
    SELECT row_number() OVER in_order,
           ROW(r.id, coalesce(held.namespace, record->>'Namespace'),
               coalesce(held.job_id, record->>'JobID', ''), held.create_time, r.states,
               CASE WHEN r.index <= greatest(held.index, lag(r.index) OVER in_order) THEN NULL
                    WHEN lag(r.index) OVER in_order >= coalesce(held.index, 0)
                    THEN lag(r.states) OVER in_order
                    ELSE held.task_states END,
               state.changed_at(record, NULL, seen), seen)::api.event_windows
      FROM (SELECT clock_timestamp() OFFSET 0) AS clock (seen),
           unnest(records) WITH ORDINALITY AS given (record, place),
           LATERAL (SELECT (record->>'ID')::uuid AS id, record->>'TaskStates' AS states,
                           coalesce((record->>'ModifyIndex')::numeric, 1e20 + place) AS index
                    OFFSET 0) AS r
      -- The row's namespace differs from the record's once that has been deleted.
      LEFT JOIN LATERAL (
               SELECT namespace, job_id, create_time, task_states,
                      div((fidelity->'tasks')::numeric, 100) AS index
                 FROM (SELECT namespace, job_id, create_time, task_states, fidelity
                         FROM state.allocs WHERE id = r.id
                        UNION ALL
                       SELECT namespace, job_id, create_time, task_states, fidelity
                         FROM state.collected_allocs WHERE id = r.id) AS either
                LIMIT 1) AS held ON true
     WHERE r.states IS NOT NULL
    WINDOW in_order AS (PARTITION BY r.id ORDER BY place)
$$;
COMMENT ON FUNCTION state.passing_windows IS
    'Each record with the states that it comes after, and its number among those of its allocation.';

CREATE FUNCTION state.passed_allocs() RETURNS uuid[] LANGUAGE sql STABLE
RETURN coalesce(nullif(current_setting('allocd.passed_allocs', true), ''), '{}')::uuid[];
COMMENT ON FUNCTION state.passed_allocs IS
    'The allocations that this transaction gave to state.record_passing_events. Their recorded '
    'events may be ahead of their stored row.';

CREATE FUNCTION state.record_passing_events(records jsonb[]) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    IF cardinality(records) > 0 THEN
        PERFORM state.record_windows(windows)
           FROM (SELECT array_agg(p.windows) AS windows FROM state.passing_windows(records) AS p
                  GROUP BY turn ORDER BY turn) AS turns;
        PERFORM set_config('allocd.passed_allocs', (state.passed_allocs() || ARRAY(
            SELECT DISTINCT (record->>'ID')::uuid FROM unnest(records) AS record))::text, true);
    END IF;
END $$;
COMMENT ON FUNCTION state.record_passing_events IS
    'Records the events of records that have at least ID and TaskStates, given oldest first. One '
    'without a ModifyIndex is newer than what is stored. Call it holding the counter and before '
    'writing the allocations, and include the records that are then written.';

CREATE FUNCTION state.has_new_events(records jsonb[]) RETURNS boolean LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off AS $$
BEGIN
    RETURN cardinality(records) > 0 AND records IS NOT NULL
           AND EXISTS (SELECT FROM state.passing_windows(records) AS p,
                                   state.new_events(p.windows, '-infinity'));
END $$;
COMMENT ON FUNCTION state.has_new_events IS
    'Whether state.record_passing_events would record anything. It needs no lock.';

-- The triggers. Each takes its rows a step at a time, so that a statement of any size fits in memory.

CREATE FUNCTION state.record_first_events() RETURNS trigger LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    seen timestamptz := clock_timestamp();
BEGIN
    PERFORM state.record_windows(array_agg(windows))
       FROM (SELECT (row_number() OVER () - 1) / state.step_rows() AS step,
                    ROW(id, namespace, job_id, create_time, task_states, NULL,
                        coalesce(state.past_time(modify_time, seen), state.changed_at(
                            state.whole(document, '{}', task_states), job_copy, seen)),
                        seen)::api.event_windows AS windows
               FROM new_rows WHERE task_states <> 'null') AS written
      GROUP BY step;
    RETURN NULL;
END $$;

CREATE FUNCTION state.record_later_events() RETURNS trigger LANGUAGE plpgsql
SET enable_nestloop = off SET jit = off AS $$
DECLARE
    seen timestamptz := clock_timestamp();
BEGIN
    -- With an unchanged ModifyIndex this is the same state told again, not one that comes after.
    PERFORM state.record_windows(array_agg(windows))
       FROM (SELECT (row_number() OVER () - 1) / state.step_rows() AS step,
                    ROW(id, n.namespace, n.job_id, n.create_time, n.task_states,
                        CASE WHEN n.modify_index <> o.modify_index
                                  AND id NOT IN (SELECT unnest(state.passed_allocs()))
                             THEN o.task_states END,
                        coalesce(state.past_time(n.modify_time, seen), state.changed_at(
                            state.whole(n.document, '{}', n.task_states), n.job_copy, seen)),
                        seen)::api.event_windows AS windows
               FROM new_rows AS n JOIN old_rows AS o USING (id)
              WHERE n.task_states <> coalesce(o.task_states, 'null')) AS written
      GROUP BY step;
    RETURN NULL;
END $$;

CREATE TRIGGER record_first_events AFTER INSERT ON state.allocs
    REFERENCING NEW TABLE AS new_rows EXECUTE FUNCTION state.record_first_events();
CREATE TRIGGER record_later_events AFTER UPDATE ON state.allocs
    REFERENCING NEW TABLE AS new_rows OLD TABLE AS old_rows
    EXECUTE FUNCTION state.record_later_events();

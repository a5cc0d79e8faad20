-- Telling which events of a task are new, whatever their times and in whatever order records come.
--
-- An event is identified by its time, its text, and how many identical ones came before. Where the
-- time cannot tell a new event from an old one, the window is compared with the one before it to
-- find their overlap.

CREATE FUNCTION state.event_time(event jsonb) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN greatest((event->>'Time')::bigint, 0);
COMMENT ON FUNCTION state.event_time IS 'In nanoseconds. Each way of saying "no time" gives 0.';

CREATE FUNCTION state.event_type(event jsonb) RETURNS text LANGUAGE sql IMMUTABLE
RETURN left(coalesce(event->>'Type', ''), 256);

CREATE FUNCTION state.event_digest(type text, message text) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN hashtextextended(coalesce(message, '') COLLATE "C", hashtextextended(type COLLATE "C", 0));

CREATE FUNCTION state.events_of(task_state jsonb)
RETURNS TABLE (place bigint, "time" bigint, digest bigint, event jsonb)
LANGUAGE sql IMMUTABLE AS $$
    SELECT place, state.event_time(event),
           state.event_digest(state.event_type(event), event->>'DisplayMessage'), event
      FROM jsonb_path_query(task_state, '$.Events[*] ? (@ != null)') WITH ORDINALITY AS e (event, place)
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

-- An event's `about` is its time, unless that was missing or still to come. Such events have an
-- index of their own.
CREATE FUNCTION state.events_near(alloc uuid, of_task text, wanted bigint)
RETURNS TABLE ("time" bigint, digest bigint) LANGUAGE sql STABLE AS $$
    SELECT time, state.event_digest(type, message) FROM state.task_events
     WHERE alloc_id = alloc AND task = of_task AND at < recorded_at
       AND about BETWEEN state.to_timestamp(wanted) - interval '3 us'
                     AND state.to_timestamp(wanted) + interval '3 us'
     UNION ALL
    SELECT time, state.event_digest(type, message) FROM state.task_events
     WHERE alloc_id = alloc AND task = of_task AND (at < recorded_at) IS NOT TRUE
       AND time BETWEEN wanted - 1024 AND least(wanted, 9223372036854774783) + 1024
$$;
COMMENT ON FUNCTION state.events_near IS
    'A task''s recorded events within 1024 ns of a time, and perhaps a few more.';

CREATE FUNCTION state.irregular_events(alloc uuid, of_task text, given jsonb, earlier jsonb,
                                       moment timestamptz, seen timestamptz)
RETURNS TABLE (place bigint, at timestamptz, about timestamptz, event jsonb) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off AS $$
DECLARE
    overlap integer := CASE WHEN earlier IS NULL THEN 0 ELSE state.window_overlap(earlier, given) END;
    follows boolean := overlap > 0 OR earlier IS NOT NULL AND given#>'{Events,9}' IS NOT NULL
                                      AND given#>'{Events,10}' IS NULL;
    last_time bigint := state.event_time(earlier#>'{Events,-1}');
BEGIN
    RETURN QUERY
    WITH events AS (
        SELECT e.*, state.past_time(e.time, seen) AS at,
               row_number() OVER (PARTITION BY e.time, e.digest ORDER BY e.place) AS among_alike
          FROM state.events_of(given) AS e
    ), placed AS (
        SELECT e.*, min(e.at) OVER (ORDER BY e.place DESC) AS next_at,
               max(e.at) OVER (ORDER BY e.place) AS last_at
          FROM events AS e
    ), held AS MATERIALIZED (
        -- A tool that keeps numbers as doubles gives the same event a slightly different time: one
        -- of at most 17 digits, or the double in full.
        SELECT t.time, s.digest, count(*) FILTER (WHERE s.time = t.time) AS copies,
               bool_or(overlap = 0 AND s.time::float8 = t.time::float8
                       AND s.time NOT IN (SELECT time FROM events)
                       AND 0 IN (s.time % 100, s.time % 256, t.time % 100, t.time % 256)) AS is_rounded
          FROM (SELECT DISTINCT e.time FROM events AS e
                 WHERE e.place > overlap AND NOT (follows AND e.time IN (0, last_time))) AS t,
               LATERAL (SELECT * FROM state.events_near(alloc, of_task, t.time) OFFSET 0) AS s
         GROUP BY t.time, s.digest
    )
    SELECT e.place, e.at,
           coalesce(e.at, greatest(coalesce(e.next_at, greatest(e.last_at, moment), seen),
                                   (SELECT max(s.about) FROM state.task_events AS s
                                     WHERE s.alloc_id = alloc AND s.task = of_task
                                       AND earlier IS NOT NULL))),
           e.event
      -- FULL, so that it is never a nested loop, which a long window would make quadratic.
      FROM (SELECT * FROM placed FULL JOIN held USING (time, digest) OFFSET 0) AS e
     WHERE e.place > overlap AND e.among_alike > coalesce(e.copies, 0) AND e.is_rounded IS NOT TRUE;
END $$;
COMMENT ON FUNCTION state.irregular_events IS
    'The events of a task''s `given` state that have no row yet. `earlier` is the newest state whose '
    'events are recorded, or NULL if there is none or `given` does not come after it.';

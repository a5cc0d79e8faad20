-- The event stream, which is read from history.

-- Indexes rise with ids, so a binary search finds the place, and no table needs an index for it.
CREATE FUNCTION state.last_state_before(from_index bigint, low bigint) RETURNS bigint
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_sort = off AS $$
DECLARE
    high bigint;
    middle bigint;
    probe record;
BEGIN
    SELECT id, index INTO probe FROM state.alloc_states ORDER BY id DESC LIMIT 1;
    IF NOT FOUND OR from_index = 0 OR probe.index < from_index THEN
        RETURN greatest(low, probe.id);
    END IF;
    high := probe.id;
    WHILE low < high LOOP
        middle := high - (high - low) / 2;
        SELECT id, index INTO probe FROM state.alloc_states WHERE id >= middle ORDER BY id LIMIT 1;
        IF probe.index < from_index THEN
            low := probe.id;
        ELSE
            high := middle - 1;
        END IF;
    END LOOP;
    RETURN low;
END $$;
COMMENT ON FUNCTION state.last_state_before IS
    'The id of the last state with a lower index, or for 0 of the last of all; at least `low`.';

CREATE FUNCTION api.events_start(from_index bigint, OUT cursor bigint) LANGUAGE plpgsql STABLE AS $$
DECLARE
    horizon state.history_horizon := (SELECT h FROM state.history_horizon AS h);
    -- The first index of a gap is also where a subscriber resumes that has lost nothing, so it is
    -- refused only if writes are known to be lost. A counter that has moved is about to skip.
    last_kept bigint := coalesce(
        (SELECT last_before FROM state.index_gaps
          WHERE from_index - (NOT was_used)::integer > last_before AND from_index < first_after),
        (SELECT last_index FROM state.counter AS c
          WHERE from_index - 1 > last_index AND state.counter_has_moved(c)));
BEGIN
    IF last_kept IS NOT NULL THEN
        PERFORM state.fail(400, format(
            'index %s is lost: the database was restored or replaced, and has none of the writes '
            'that followed index %s; list the allocations again, and subscribe from that list''s index',
            from_index, last_kept));
    END IF;
    IF from_index BETWEEN 1 AND horizon.index THEN
        PERFORM state.fail(400, format('index %s is too old: events are kept from index %s',
                                       from_index, horizon.index + 1));
    END IF;
    cursor := state.last_state_before(from_index, horizon.id);
END $$;
COMMENT ON FUNCTION api.events_start IS
    'The cursor from which a subscriber gets the events of `from_index` on; for 0, only new ones. '
    'A cursor is the id of a state, or of the last one that retention has passed.';

CREATE FUNCTION state.event_text(alloc uuid, job text, deployment text, namespace text, index bigint,
                                 type text, payload text) RETURNS text LANGUAGE sql STABLE
RETURN format('{"FilterKeys":[%s,%s],"Index":%s,"Key":"%s","Namespace":%s,"Payload":{"Allocation":',
              to_json(job), to_json(deployment), index, alloc, to_json(namespace))
       || payload || format('},"Topic":"Allocation","Type":"%s"}', type);

CREATE FUNCTION api.events_after(after bigint, from_index bigint, namespaces text[], keys text[],
                                 most_rows integer)
RETURNS TABLE (cursor bigint, index bigint, event text) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_sort = off AS $$
DECLARE
    horizon bigint := (SELECT id FROM state.history_horizon);
BEGIN
    IF after < horizon THEN
        PERFORM state.fail(400, 'the subscriber has fallen behind what is kept');
    ELSIF after > horizon AND NOT EXISTS (SELECT FROM state.alloc_states WHERE id = after) THEN
        PERFORM state.fail(400, 'the subscriber has passed events that the database has lost');
    END IF;
    RETURN QUERY
    SELECT s.id, s.index,
           CASE WHEN s.index >= from_index AND state.in_namespaces(namespaces, s.namespace)
                     AND (keys IS NULL OR keys && ARRAY[s.alloc_id::text, s.job_id COLLATE "default",
                                                        nullif(s.deployment_id, '')])
                THEN state.event_text(
                         s.alloc_id, s.job_id, s.deployment_id, s.namespace, s.index, s.event::text,
                         CASE WHEN s.is_keyframe THEN state.whole_text(s.document, s.details, s.task_states)
                              ELSE state.whole_state(s.alloc_id, s.id) END) END
      FROM (SELECT * FROM state.alloc_states WHERE id > after ORDER BY id LIMIT most_rows) AS s
     ORDER BY s.id;
END $$;
COMMENT ON FUNCTION api.events_after IS
    'The next states. `event` is NULL for one that this subscriber does not get.';

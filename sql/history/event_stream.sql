-- The event stream, which is read from history.

CREATE FUNCTION api.events_start(from_index bigint, OUT cursor bigint) LANGUAGE plpgsql STABLE AS $$
DECLARE
    horizon state.history_horizon := (SELECT h FROM state.history_horizon AS h);
    first_wanted bigint := (SELECT id FROM state.alloc_history
                             WHERE from_index > 0 AND index >= from_index ORDER BY index, id LIMIT 1);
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
    cursor := greatest(horizon.id, (SELECT max(id) FROM state.alloc_history
                                     WHERE id < coalesce(first_wanted, 9223372036854775807)));
END $$;
COMMENT ON FUNCTION api.events_start IS
    'The cursor from which a subscriber gets the events of `from_index` on; for 0, only new ones. '
    'A cursor is the id of a row of history, or of the last row that retention has passed.';

CREATE FUNCTION api.events_after(after bigint, from_index bigint, namespaces text[], keys text[],
                                 most_rows integer)
RETURNS TABLE (cursor bigint, index bigint, event json) LANGUAGE plpgsql STABLE AS $$
DECLARE
    horizon bigint := (SELECT id FROM state.history_horizon);
BEGIN
    IF after < horizon THEN
        PERFORM state.fail(400, 'the subscriber has fallen behind what is kept');
    ELSIF after > horizon AND NOT EXISTS (SELECT FROM state.alloc_history WHERE id = after) THEN
        PERFORM state.fail(400, 'the subscriber has passed events that the database has lost');
    END IF;
    RETURN QUERY
    SELECT h.id, h.index,
           (SELECT json_build_object(
                       'FilterKeys', json_build_array(h.job_id, coalesce(s.document->>'DeploymentID', '')),
                       'Index', h.index, 'Key', h.alloc_id, 'Namespace', h.namespace,
                       'Payload', json_build_object('Allocation', s.document),
                       'Topic', 'Allocation', 'Type', h.event_type)
              FROM state.alloc_snapshots AS s
             WHERE s.history_id = h.id AND h.index >= from_index
               AND state.in_namespaces(namespaces, h.namespace)
               AND (keys IS NULL
                    OR keys && ARRAY[h.alloc_id::text, h.job_id COLLATE "default",
                                     s.document->>'DeploymentID']))
      FROM state.alloc_history AS h
     WHERE h.id > after
     ORDER BY h.id LIMIT most_rows;
END $$;
COMMENT ON FUNCTION api.events_after IS
    'The next rows of history. `event` is NULL for one that this subscriber does not get.';

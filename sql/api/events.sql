-- The event stream, which is read from history.

CREATE FUNCTION api.events_start(from_index bigint, OUT cursor bigint) LANGUAGE plpgsql STABLE AS $$
DECLARE
    horizon state.history_horizon := (SELECT h FROM state.history_horizon AS h);
BEGIN
    IF from_index BETWEEN 1 AND horizon.index THEN
        PERFORM state.fail(400, format('index %s is too old: events are kept from index %s',
                                       from_index, horizon.index + 1));
    END IF;
    cursor := greatest(horizon.id, coalesce(
        (SELECT id - 1 FROM state.alloc_history WHERE from_index > 0 AND index >= from_index
          ORDER BY index, id LIMIT 1),
        (SELECT max(id) FROM state.alloc_history)));
END $$;
COMMENT ON FUNCTION api.events_start IS 'The cursor before that index; for 0, at the end.';

CREATE FUNCTION api.events_after(after bigint, from_index bigint, namespaces text[], keys text[],
                                 most_rows integer)
RETURNS TABLE (cursor bigint, index bigint, event json) LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF after < (SELECT id FROM state.history_horizon) THEN
        PERFORM state.fail(400, 'the subscriber has fallen behind what is kept');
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

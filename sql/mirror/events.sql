-- A mirror's event stream: Nomad's own events, kept in the order in which they came.

CREATE FUNCTION state.most_mirrored_events() RETURNS integer LANGUAGE sql IMMUTABLE RETURN 100000;

CREATE FUNCTION state.forget_events(up_to bigint) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off AS $$
BEGIN
    WITH gone AS (DELETE FROM state.mirrored_events
                   WHERE id > (SELECT pruned_event FROM state.mirror) AND id <= up_to RETURNING id, index)
    UPDATE state.mirror SET pruned_event = last.id, pruned_index = last.index
      FROM (SELECT max(id) AS id, max(index) AS index FROM gone) AS last WHERE last.id IS NOT NULL;
END $$;

CREATE FUNCTION state.release_events() RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    PERFORM state.begin_step();
    PERFORM state.log_topic('events');
    UPDATE state.mirror
       SET last_event = greatest(last_event, (SELECT max(id) FROM state.mirrored_events));
END $$;
COMMENT ON FUNCTION state.release_events IS 'Lets subscribers have all that is stored.';

CREATE FUNCTION api.mirror_log_events(heads jsonb, lines text, ends_batch boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    newest bigint;
BEGIN
    WITH added AS (
        INSERT INTO state.mirrored_events (index, digest, topic, nomad_namespace, keys, event)
        SELECT index, hashtextextended(concat(topic, type, namespace, keys[1]), 0), topic, namespace,
               keys, line
          FROM ROWS FROM (jsonb_to_recordset(heads)
                              AS (index bigint, topic text, type text, namespace text, keys text[]),
                          string_to_table(lines, E'\n')) AS e (index, topic, type, namespace, keys, line)
            ON CONFLICT DO NOTHING RETURNING id)
    SELECT max(id) INTO newest FROM added;
    IF ends_batch THEN
        PERFORM state.release_events();
    END IF;
    IF newest > state.most_mirrored_events() THEN
        PERFORM state.begin_step();
        PERFORM state.forget_events(newest - state.most_mirrored_events());
    END IF;
END $$;
COMMENT ON FUNCTION api.mirror_log_events IS
    'Keeps events, each a head and a line, but none twice. Subscribers get them once their batch ends.';

CREATE FUNCTION state.announce_deletions(ids uuid[], at_index bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO state.mirrored_events (index, digest, topic, nomad_namespace, keys, event)
    SELECT at_index, hashtextextended(id::text, 0), 'Allocation', namespace,
           ARRAY[id::text, job_id, deployment_id],
           state.event_text(id, job_id, deployment_id, namespace, at_index, 'AllocationDeleted',
                            state.whole_text(a))
      FROM state.allocs AS a WHERE id = ANY (ids)
        ON CONFLICT DO NOTHING;
    PERFORM state.release_events();
END $$;
COMMENT ON FUNCTION state.announce_deletions IS 'Nomad has no event for a deleted allocation.';

CREATE FUNCTION state.last_expired_event(cutoff timestamptz) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT max(id) FROM (SELECT id, stored_at FROM state.mirrored_events
                                  WHERE id > (SELECT pruned_event FROM state.mirror)
                                  ORDER BY id LIMIT state.prune_batch()) AS oldest
             WHERE stored_at < cutoff);
END $$;

CREATE FUNCTION api.mirrored_events_start(from_index bigint, OUT cursor bigint)
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    m state.mirror := (SELECT mirror FROM state.mirror);
BEGIN
    IF from_index BETWEEN 1 AND m.pruned_index THEN
        PERFORM state.fail(400, format('index %s is too old: events are kept from index %s',
                                       from_index, m.pruned_index + 1));
    END IF;
    cursor := least(m.last_event, (
        SELECT min(id) - 1 FROM (SELECT id FROM state.mirrored_events WHERE from_index > 0 AND index = (
            SELECT min(index) FROM state.mirrored_events WHERE index >= from_index) OFFSET 0) AS first));
END $$;
COMMENT ON FUNCTION api.mirrored_events_start IS 'As api.events_start. A cursor is the id of an event.';

CREATE FUNCTION api.mirrored_events_after(after bigint, from_index bigint, namespaces text[],
                                          topics jsonb, most_rows integer)
RETURNS TABLE (cursor bigint, index bigint, event text) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_sort = off AS $$
DECLARE
    m state.mirror := (SELECT mirror FROM state.mirror);
BEGIN
    IF (after BETWEEN m.pruned_event AND m.last_event) IS NOT TRUE THEN
        PERFORM state.fail(400, 'the subscriber''s place is not among the events that are kept');
    END IF;
    RETURN QUERY
    SELECT e.id, e.index,
           CASE WHEN e.index >= from_index AND topics->e.topic ?| (e.keys || '*'::text)
                     AND (e.topic = 'Node' OR state.in_namespaces(namespaces, e.nomad_namespace))
                THEN e.event END
      FROM state.mirrored_events AS e
     WHERE e.id > after AND e.id <= m.last_event ORDER BY e.id LIMIT most_rows;
END $$;
COMMENT ON FUNCTION api.mirrored_events_after IS
    'As api.events_after. `topics` has an array of keys for each topic, in which "*" is any.';

-- Reverse deltas: how a state differs from the one after it, in the columns of state.alloc_history.
--
--   document     The members of `document` that have another value in the next state, or none.
--   lacks        The members that only the next state has; NULL if there are none.
--   details      All of them; NULL if the next state has the same.
--   task_states  See state.text_delta. NULL if the next state has the same; '' if this one has none.
--
-- A keyframe is a delta against an empty allocation.

CREATE FUNCTION state.is_same(one jsonb, other jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN record_image_eq(ROW(one), ROW(other));
COMMENT ON FUNCTION state.is_same IS 'Compares the bytes, which is much faster than `=`.';

-- JSON text is cut at each closing brace, so that a task event is a few pieces, which stay the same
-- wherever the event moves. A piece that the later text has too is replaced by chr(1) and its place
-- there. JSON text cannot hold that character.
CREATE FUNCTION state.text_delta(earlier text, later text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    most_to_search CONSTANT integer := 100;
    pieces text[] := string_to_array(later, '}');
    delta text[] := string_to_array(earlier, '}');
BEGIN
    IF cardinality(pieces) > most_to_search THEN
        RETURN (SELECT string_agg(coalesce(chr(1) || l.place::text, e.piece), '}' ORDER BY e.place)
                  FROM unnest(delta) WITH ORDINALITY AS e (piece, place)
                  FULL JOIN (SELECT piece, min(place)
                               FROM unnest(pieces) WITH ORDINALITY AS l (piece, place)
                              WHERE piece <> '' GROUP BY piece) AS l (piece, place) USING (piece)
                 WHERE coalesce(e.place, 0) > 0);
    END IF;
    FOR place IN 1..cardinality(delta) LOOP
        IF delta[place] <> '' THEN
            delta[place] := coalesce(chr(1) || array_position(pieces, delta[place])::text, delta[place]);
        END IF;
    END LOOP;
    RETURN array_to_string(delta, '}');
END $$;

CREATE FUNCTION state.earlier_text(delta text, later text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    pieces text[] := string_to_array(later, '}');
    earlier text[] := string_to_array(delta, '}');
BEGIN
    FOR place IN 1..cardinality(earlier) LOOP
        IF starts_with(earlier[place], chr(1)) THEN
            earlier[place] := pieces[substr(earlier[place], 2)::integer];
        END IF;
    END LOOP;
    RETURN nullif(array_to_string(earlier, '}'), '');
END $$;
COMMENT ON FUNCTION state.earlier_text IS 'Undoes state.text_delta.';

-- The planner inlines this into its caller's query. It must stay one SELECT, without STRICT or SET.
CREATE FUNCTION state.delta(old_document jsonb, old_details jsonb, old_task_states text,
                            new_document jsonb, new_details jsonb, new_task_states text)
RETURNS TABLE (document jsonb, lacks text[], details jsonb, task_states text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(changed, '{}'),
           CASE WHEN added <> '{}' THEN ARRAY(SELECT jsonb_object_keys(added)) END,
           CASE WHEN NOT state.is_same(old_details, new_details) THEN old_details END,
           CASE WHEN old_task_states IS NOT DISTINCT FROM new_task_states THEN NULL
                WHEN old_task_states IS NULL THEN ''
                ELSE state.text_delta(old_task_states, new_task_states) END
      FROM (SELECT jsonb_object_agg(key, value) FILTER (WHERE value IS DISTINCT FROM new_document->key),
                   new_document - array_agg(key)
              FROM (SELECT (member).* FROM (SELECT jsonb_each(old_document)) AS m (member)) AS members
           ) AS compared (changed, added)
$$;

CREATE FUNCTION state.apply_delta(delta state.alloc_history, INOUT document jsonb, INOUT details jsonb,
                                  INOUT task_states text)
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF delta.is_keyframe THEN
        document := delta.document;
        details := delta.details;
        task_states := delta.task_states;
        RETURN;
    END IF;
    IF delta.lacks IS NOT NULL THEN
        document := document - delta.lacks;
    END IF;
    document := document || delta.document;
    details := coalesce(delta.details, details);
    IF delta.task_states IS NOT NULL THEN
        task_states := state.earlier_text(delta.task_states, task_states);
    END IF;
END $$;
COMMENT ON FUNCTION state.apply_delta IS 'Given the state after `delta`, gives that of `delta` itself.';

-- The part of a list that a request selects; see src/model/paging/cursor.h.

CREATE TYPE api.list_window AS (
    by_id       boolean,
    backwards   boolean,
    first_index bigint,
    first_id    uuid,
    last_index  bigint,
    last_id     uuid,
    collected   boolean -- it takes in the allocations that were collected
);

-- A query that uses this is planned for the values that it was given, so the tests of the window
-- fold away and what is left is one range of one index.
CREATE FUNCTION state.in_window(w api.list_window, namespaces text[],
                                namespace text, create_index bigint, id uuid)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT state.in_namespaces(namespaces, namespace)
       AND (NOT w.by_id OR id BETWEEN w.first_id AND w.last_id)
       AND (w.by_id OR w.first_index = 0 AND w.first_id = '00000000-0000-0000-0000-000000000000'
                    OR (create_index, id) >= (w.first_index, w.first_id))
       AND (w.by_id OR w.last_index = 9223372036854775807
                    OR (create_index, id) <= (w.last_index, w.last_id))
$$;

CREATE FUNCTION state.window_order(w api.list_window) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN w.by_id THEN CASE WHEN w.backwards THEN 'id DESC' ELSE 'id' END
            WHEN w.backwards THEN 'create_index DESC, id DESC'
            ELSE 'create_index, id' END;

CREATE FUNCTION state.window_source(w api.list_window) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN w.collected
            THEN '(SELECT *, NULL::timestamptz FROM state.allocs UNION ALL TABLE state.collected_allocs)'
            ELSE 'state.allocs' END || ' AS source';

CREATE FUNCTION api.window_seek(w api.list_window, namespaces text[],
                                loose_token text, OUT token text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    EXECUTE format($query$
        SELECT create_index || '.' || id
          FROM %s
         WHERE state.in_window($1, $2, namespace, create_index, id)
           AND create_index || '.' || id %s $3 COLLATE "C"
         ORDER BY %s LIMIT 1
    $query$, state.window_source(w),
             CASE WHEN w.backwards THEN '<=' ELSE '>=' END, state.window_order(w))
    INTO token USING w, namespaces, loose_token;
END $$;
COMMENT ON FUNCTION api.window_seek IS
    'The token of the first row whose token, as text, is at or past a malformed one.';

-- Reading and writing variables. Workers encrypt ("seal") a variable's items under the shared key,
-- so the database never sees them in the clear.

CALL state.serve_table('variables', 'stamp_columns');

CREATE TYPE api.variable AS (index bigint, metadata json, sealed_items text, conflicts boolean);

CREATE FUNCTION state.variable_metadata(v state.variables) RETURNS json LANGUAGE sql IMMUTABLE
RETURN json_build_object('CreateIndex', v.create_index, 'CreateTime', v.create_time,
                         'ModifyIndex', v.modify_index, 'ModifyTime', v.modify_time,
                         'Namespace', v.namespace, 'Path', v.path);

CREATE FUNCTION api.variable_get(in_namespace text, wanted text) RETURNS api.variable
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT (v.modify_index, state.variable_metadata(v), v.sealed_items,
                             false)::api.variable
                       FROM state.variables AS v WHERE v.namespace = in_namespace AND v.path = wanted),
                    (state.table_index('variables'), NULL, NULL, false)::api.variable);
END $$;

CREATE FUNCTION api.variable_set(in_namespace text, wanted text, sealed text, only_at_index bigint)
RETURNS api.variable LANGUAGE plpgsql AS $$
DECLARE
    written bigint := state.write_index();
    moment bigint := state.now_ns();
    result api.variable := api.variable_get(in_namespace, wanted);
    existing bigint := CASE WHEN result.sealed_items IS NULL THEN 0 ELSE result.index END;
BEGIN
    IF only_at_index <> existing THEN
        result.conflicts := true;
        RETURN result;
    ELSIF sealed IS NULL THEN
        DELETE FROM state.variables WHERE namespace = in_namespace AND path = wanted;
    ELSIF NOT EXISTS (SELECT FROM state.namespaces WHERE name = in_namespace) THEN
        PERFORM state.fail(400, format('nonexistent namespace %s', to_json(in_namespace)));
    ELSE
        INSERT INTO state.variables (namespace, path, sealed_items, create_time, modify_time)
        VALUES (in_namespace, wanted, sealed, moment, moment)
            ON CONFLICT (namespace, path) DO UPDATE SET sealed_items = sealed, modify_time = moment;
    END IF;
    result := api.variable_get(in_namespace, wanted);
    result.index := written;
    RETURN result;
END $$;
COMMENT ON FUNCTION api.variable_set IS
    'Stores the items, or for NULL deletes the variable. On a conflict, gives what is there.';

CREATE FUNCTION api.variable_list(q api.listing) RETURNS SETOF api.listed
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NEXT state.list_head(state.table_index('variables'));
    RETURN QUERY EXECUTE format($query$
        SELECT 0::bigint, namespace || '.' || path, NULL::text, state.variable_metadata(v)::text
          FROM state.variables AS v
         WHERE state.in_namespaces($1.namespaces, namespace) AND starts_with(path, $1.prefix)
           AND ($1.start = '' OR (namespace, path) %s (split_part($1.start, '.', 1),
                                                       substring($1.start FROM '\.(.*)')))
         ORDER BY namespace %2$s, path %2$s LIMIT $1.most_rows
    $query$, state.onwards(q), state.direction(q)) USING q;
END $$;

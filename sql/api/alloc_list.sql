-- Listing allocations, and the database's share of a filter (src/model/filter.h).
--
-- These queries are put together, since a filter may combine any columns. They are made of the
-- words in this file and of positions in their parameters: a caller's text never becomes SQL.

CREATE FUNCTION state.alloc_column(member text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN '{"ID": "id::text COLLATE \"C\"", "Namespace": "namespace", "JobID": "job_id",
         "NodeID": "node_id", "TaskGroup": "task_group", "DeploymentID": "deployment_id",
         "ClientStatus": "client_status", "DesiredStatus": "desired_status",
         "CreateIndex": "create_index", "ModifyIndex": "modify_index",
         "CreateTime": "create_time", "ModifyTime": "modify_time",
         "JobType": "job_type COLLATE \"C\"", "JobVersion": "job_version"}'::jsonb ->> member;

CREATE FUNCTION state.alloc_condition(condition jsonb, place text[] DEFAULT '{}')
RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    joint text := CASE WHEN condition ? 'all' THEN 'all' WHEN condition ? 'any' THEN 'any' END;
    terms text[] := '{}';
BEGIN
    IF condition IS NULL THEN
        RETURN 'true';
    ELSIF joint IS NULL THEN
        IF state.alloc_column(condition->>'member') IS NULL
           OR condition->>'is' <> ALL ('{=,<>,<,<=,>,>=}') THEN
            RAISE EXCEPTION 'not a condition on a column';
        END IF;
        RETURN format('%s %s ($3 #>> %L)::%s', state.alloc_column(condition->>'member'),
                      condition->>'is', place || 'value'::text,
                      CASE WHEN condition->>'member' ~ '(Index|Time|Version)$' THEN 'bigint'
                           ELSE 'text' END);
    END IF;

    FOR i IN 0 .. jsonb_array_length(condition->joint) - 1 LOOP
        terms := terms || state.alloc_condition(condition->joint->i, place || joint || i::text);
    END LOOP;
    RETURN CASE joint WHEN 'all' THEN '(' || array_to_string(terms || 'true'::text, ' AND ') || ')'
                      ELSE '(' || array_to_string(terms || 'false'::text, ' OR ') || ')' END;
END $$;
COMMENT ON FUNCTION state.alloc_condition IS
    'A filter''s condition as SQL. The query must get the condition itself as $3.';

CREATE FUNCTION api.alloc_list(w api.list_window, namespaces text[], condition jsonb,
                               most_rows bigint, only_ids uuid[],
                               with_task_states boolean, with_resources boolean)
RETURNS TABLE (index bigint, id uuid, stub text) LANGUAGE plpgsql STABLE AS $$
BEGIN
    index := state.table_index('allocs');
    RETURN NEXT;
    RETURN QUERY EXECUTE format($query$
        SELECT create_index, id,
               concat(stub, ',"TaskStates":', CASE WHEN $6 THEN task_states ELSE 'null' END,
                      CASE WHEN $7
                           THEN ',"AllocatedResources":' || (document->>'AllocatedResources') END,
                      '}')
          FROM state.allocs
         WHERE state.in_window($1, $2, namespace, create_index, id) AND %s
           AND ($5 IS NULL OR id = ANY ($5))
         ORDER BY %s LIMIT $4
    $query$, state.alloc_condition(condition), state.window_order(w))
    USING w, namespaces, condition, most_rows, only_ids, with_task_states, with_resources;
END $$;
COMMENT ON FUNCTION api.alloc_list IS
    'The table''s index in a first row, then each stub with its create index and id.';

CREATE FUNCTION state.parts_at(paths jsonb, parameter text, with_columns boolean)
RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    parts text[] := '{}';
    parent text;
    part text;
    stored text;
BEGIN
    FOR i IN 0 .. jsonb_array_length(paths) - 1 LOOP
        part := 'document';
        FOR step IN 0 .. jsonb_array_length(paths->i) - 1 LOOP
            parent := part;
            part := format('%s->(%s->%s->>%s)', part, parameter, i, step);
        END LOOP;
        stored := CASE WHEN with_columns AND parent = 'document'
                       THEN state.alloc_column(paths->i->>0) END;
        parts := parts || format($part$ coalesce('[' || (%s)::text || ']', %s) $part$,
            coalesce('to_json(' || stored || ')', part),
            CASE WHEN part = 'document' OR parent = 'document' THEN $e$'[]'$e$
                 ELSE format($e$CASE jsonb_typeof(%s) WHEN 'object' THEN '[]' ELSE 'null' END$e$,
                             parent) END);
    END LOOP;
    RETURN CASE WHEN parts = '{}' THEN 'NULL::text'
                ELSE format($e$'[' || %s || ']'$e$, array_to_string(parts, $e$ || ',' || $e$)) END;
END $$;
COMMENT ON FUNCTION state.parts_at IS
    'SQL for a JSON array with an item for each path into `document`: [its value], or [] if only '
    'its parent is there, or null. The query must get the paths as the named parameter.';

CREATE FUNCTION api.alloc_scan(w api.list_window, namespaces text[], condition jsonb,
                               most_rows bigint, alloc_paths jsonb, job_paths jsonb)
RETURNS TABLE (index bigint, id uuid, alloc_parts text, job_parts text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY EXECUTE format($query$
        SELECT create_index, id, parts,
               CASE WHEN $6 = '[]' OR job_copy = lag(job_copy) OVER () THEN NULL ELSE (
                   SELECT %s
                     FROM (SELECT coalesce(
                               (SELECT document FROM state.job_copies WHERE id = a.job_copy),
                               (SELECT state.job_outline(o) FROM state.allocs AS o WHERE id = a.id)
                           ) AS document OFFSET 0) AS job) END
          FROM (SELECT create_index, id, job_copy, %s AS parts
                  FROM state.allocs
                 WHERE state.in_window($1, $2, namespace, create_index, id) AND %s
                 ORDER BY %s LIMIT $4) AS a
    $query$, state.parts_at(job_paths, '$6', false), state.parts_at(alloc_paths, '$5', true),
             state.alloc_condition(condition), state.window_order(w))
    USING w, namespaces, condition, most_rows, alloc_paths, job_paths;
END $$;
COMMENT ON FUNCTION api.alloc_scan IS
    'The parts of each allocation, and of its job, that a filter reads. `job_parts` is NULL where '
    'the job is that of the row before.';

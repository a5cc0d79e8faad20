-- Listing allocations, and the database's share of a filter (src/model/filter/filter.h).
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
         "JobType": "job_type COLLATE \"C\"", "JobVersion": "job_version",
         "EvalID": "eval_id", "Name": "name"}'::jsonb ->> member;

CREATE FUNCTION state.job_create_index(in_namespace text, job text) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT create_index FROM state.job_states WHERE (namespace, job_id) = (in_namespace, job));
END $$;

CREATE FUNCTION state.is_of_purged_job(a state.allocs) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN state.is_own(a) THEN state.job_create_index(a.namespace, a.job_id)
                WHEN state.is_mirror() THEN state.mirrored_job_index(a.namespace, a.job_id)
           END > a.create_index IS TRUE
$$;
COMMENT ON FUNCTION state.is_of_purged_job IS 'Whether its job was purged, and another has the id now.';

CREATE FUNCTION state.alloc_condition(condition jsonb, place text[] DEFAULT '{}')
RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    joint text := CASE WHEN condition ? 'all' THEN 'all' WHEN condition ? 'any' THEN 'any' END;
    terms text[] := '{}';
BEGIN
    IF condition IS NULL THEN
        RETURN 'true';
    ELSIF condition ? 'of_current_job' THEN
        RETURN 'NOT state.is_of_purged_job(source)';
    ELSIF joint IS NULL THEN
        IF state.alloc_column(condition->>'member') IS NULL
           OR condition->>'is' <> ALL ('{=,<>,<,<=,>,>=}') THEN
            RAISE EXCEPTION 'not a condition on a column';
        END IF;
        -- As a uuid it is found by the primary key, and no row's id need be written out.
        IF condition->>'member' = 'ID' AND condition->>'is' IN ('=', '<>') THEN
            RETURN CASE WHEN condition->>'value' ~ '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$'
                        THEN format('id %s ($3 #>> %L)::uuid', condition->>'is',
                                    place || 'value'::text)
                        ELSE (condition->>'is' = '<>')::text END;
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

CREATE FUNCTION state.stub_key(id uuid, stub_digest bigint) RETURNS bytea
LANGUAGE sql IMMUTABLE RETURN uuid_send(id) || int8send(stub_digest);

-- Planning a query of allocations costs several times as much as reading a page of keys, so the
-- commonest lists have plans that are kept. Each can be read in its order from one index only.
CREATE FUNCTION state.keys_onwards(r api.list_range, namespaces text[], most_rows bigint,
                                   OUT keys text, OUT last_index bigint)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan
SET enable_sort = off SET enable_incremental_sort = off SET jit = off AS $$
BEGIN
    IF r.by_id THEN
        SELECT encode(coalesce(string_agg(state.stub_key(id, stub_digest), ''), ''), 'hex')
          INTO keys
          FROM (SELECT id, stub_digest FROM state.allocs
                 WHERE id BETWEEN r.first_id AND r.last_id AND state.in_namespaces(namespaces, namespace)
                 ORDER BY id LIMIT most_rows) AS listed;
    ELSE
        SELECT encode(coalesce(string_agg(state.stub_key(id, stub_digest), ''), ''), 'hex'),
               max(create_index)
          INTO keys, last_index
          FROM (SELECT create_index, id, stub_digest FROM state.allocs
                 WHERE (namespace, create_index, id) >= (namespaces[1], r.first_index, r.first_id)
                   AND namespace <= namespaces[1]
                 ORDER BY namespace, create_index, id LIMIT most_rows) AS listed;
    END IF;
END $$;
COMMENT ON FUNCTION state.keys_onwards IS
    'As api.alloc_list, for a range of ids, or for one namespace from a position to its end.';

CREATE FUNCTION state.keys_of_job(r api.list_range, namespaces text[], job text, only_current boolean,
                                  most_rows bigint, OUT keys text, OUT last_index bigint)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan
SET enable_sort = off SET enable_incremental_sort = off SET jit = off AS $$
BEGIN
    SELECT encode(coalesce(string_agg(state.stub_key(id, stub_digest), ''), ''), 'hex'), max(create_index)
      INTO keys, last_index
      FROM (SELECT create_index, id, stub_digest FROM state.allocs AS a
             WHERE (job_id, create_index, id) >= (job, r.first_index, r.first_id) AND job_id <= job
               AND state.in_namespaces(namespaces, namespace)
               AND NOT (only_current AND state.is_of_purged_job(a))
             ORDER BY job_id, create_index, id LIMIT most_rows) AS listed;
END $$;
COMMENT ON FUNCTION state.keys_of_job IS 'As api.alloc_list, for one job from a position to its end.';

CREATE FUNCTION api.alloc_list(r api.list_range, namespaces text[], condition jsonb,
                               most_rows bigint,
                               OUT index bigint, OUT keys text, OUT last_index bigint)
LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
    is_plain boolean := NOT r.backwards AND NOT r.collected;
    goes_to_end boolean := NOT r.by_id AND r.last_index = 9223372036854775807;
    terms jsonb := coalesce(condition->'all', jsonb_build_array(condition));
BEGIN
    index := state.table_index('allocs');
    IF is_plain AND condition IS NULL AND (r.by_id OR goes_to_end AND cardinality(namespaces) = 1) THEN
        SELECT * INTO keys, last_index FROM state.keys_onwards(r, namespaces, most_rows);
        RETURN;
    ELSIF is_plain AND goes_to_end AND terms->0 @> '{"member": "JobID", "is": "="}'
          AND terms - 0 IN ('[]', '[{"of_current_job": true}]') THEN
        SELECT * INTO keys, last_index
          FROM state.keys_of_job(r, namespaces, terms->0->>'value', terms - 0 <> '[]', most_rows);
        RETURN;
    END IF;
    EXECUTE format($query$
        SELECT encode(coalesce(string_agg(state.stub_key(id, stub_digest), ''), ''), 'hex'),
               CASE WHEN ($1).backwards THEN min(create_index) ELSE max(create_index) END
          FROM (SELECT create_index, id, stub_digest
                  FROM %s
                 WHERE state.in_range($1, $2, namespace, create_index, id) AND %s
                 ORDER BY %s LIMIT $4) AS listed
    $query$, state.range_source(r), state.alloc_condition(condition), state.range_order(r))
    INTO keys, last_index USING r, namespaces, condition, most_rows;
END $$;
COMMENT ON FUNCTION api.alloc_list IS
    'The table''s index, and the keys of a list''s stubs, in order. `last_index` is the create index '
    'of the last one, unless the range goes by id.';

CREATE FUNCTION api.alloc_order_since(seen bigint, most_rows bigint)
RETURNS TABLE (counter bigint, table_index bigint, is_whole boolean, is_too_large boolean,
               key text, namespace text, create_index bigint)
LANGUAGE plpgsql STABLE SET work_mem = '32MB' SET jit = off AS $$
DECLARE
    touched text[] := ARRAY(SELECT topic FROM api.changes_since(seen)
                             WHERE topic IN ('*', 'allocs/*') OR topic LIKE 'alloc/%');
BEGIN
    counter := state.last_index();
    table_index := state.table_index('allocs');
    is_whole := touched && '{*, allocs/*}';
    is_too_large := is_whole AND (SELECT reltuples >= most_rows FROM pg_class
                                   WHERE oid = 'state.allocs'::regclass);
    RETURN NEXT;
    IF is_too_large THEN
        RETURN;
    ELSIF is_whole THEN
        RETURN QUERY
        SELECT NULL::bigint, NULL::bigint, NULL::boolean, NULL::boolean,
               encode(state.stub_key(id, stub_digest), 'hex'), a.namespace COLLATE "default",
               a.create_index
          FROM state.allocs AS a ORDER BY a.namespace, a.create_index, id LIMIT most_rows;
    ELSIF touched <> '{}' THEN
        RETURN QUERY
        SELECT NULL::bigint, NULL::bigint, NULL::boolean, NULL::boolean,
               encode(state.stub_key(substr(topic, 7)::uuid, coalesce(a.stub_digest, 0)), 'hex'),
               a.namespace COLLATE "default", a.create_index
          FROM unnest(touched) AS topic
          LEFT JOIN LATERAL (SELECT l.stub_digest, l.namespace, l.create_index FROM state.allocs AS l
                              WHERE id = substr(topic, 7)::uuid OFFSET 0) AS a ON true;
    END IF;
END $$;
COMMENT ON FUNCTION api.alloc_order_since IS
    'A first row of indexes; then each allocation written after `seen`, with no namespace if it is '
    'gone. If it cannot tell which those are, it `is_whole`, and gives `most_rows` at most; or '
    'none, if the statistics already tell that it `is_too_large`.';

CREATE FUNCTION api.alloc_stubs(ids uuid[], with_task_states boolean, with_resources boolean,
                                with_collected boolean)
RETURNS TABLE (key text, stub text) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT encode(state.stub_key(wanted, a.stub_digest), 'hex'),
           concat(a.stub, ',"TaskStates":',
                  coalesce(CASE WHEN with_task_states THEN a.task_states END, 'null'),
                  CASE WHEN with_resources
                       THEN ',"AllocatedResources":' || (a.details->>'AllocatedResources') END, '}')
      FROM unnest(ids) WITH ORDINALITY AS given (wanted, place)
      LEFT JOIN LATERAL (
               SELECT l.stub_digest, l.stub, l.task_states, l.details
                 FROM state.allocs AS l WHERE l.id = wanted
                UNION ALL
               SELECT c.stub_digest, state.stub(c.document || '{}', c.job_type, c.job_version),
                      c.task_states, c.details
                 FROM state.collected_allocs AS c WHERE with_collected AND c.id = wanted
                LIMIT 1) AS a ON true
     ORDER BY place;
END $$;
COMMENT ON FUNCTION api.alloc_stubs IS 'A row for each id; its key is NULL if there is no such one.';

CREATE FUNCTION state.member_source(member text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN member IS NULL THEN 'state.whole(document, details, task_states)'
            WHEN member = 'TaskStates' THEN $e$state.whole('{}', '{}', task_states)$e$
            WHEN member = ANY (state.detail_members()) THEN 'details'
            ELSE 'document' END;
COMMENT ON FUNCTION state.member_source IS
    'SQL for an object that holds this member of an allocation, or for NULL all of them.';

CREATE FUNCTION state.parts_at(paths jsonb, parameter text, of_alloc boolean)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    parts text := $e$''$e$;
    sources text[] := '{}';
    source text;
    parent text;
    part text;
    stored text;
BEGIN
    FOR i IN 0 .. jsonb_array_length(paths) - 1 LOOP
        stored := CASE WHEN of_alloc AND jsonb_array_length(paths->i) = 1
                       THEN 'to_json(' || state.alloc_column(paths->i->>0) || ')::text' END;
        IF stored IS NOT NULL THEN
            parts := parts || $e$ || E'\t' || $e$ || stored;
            CONTINUE;
        END IF;

        -- The concatenation decompresses it.
        source := CASE WHEN of_alloc THEN state.member_source(paths->i->>0) ELSE 'document' END
                  || $e$ || '{}'$e$;
        IF source <> ALL (sources) THEN
            sources := sources || source;
        END IF;
        part := 'column' || array_position(sources, source);
        FOR step IN 0 .. jsonb_array_length(paths->i) - 1 LOOP
            parent := part;
            part := format('%s->(%s->%s->>%s)', part, parameter, i, step);
        END LOOP;
        parts := parts || format($part$ || E'\t' || coalesce((%s)::text, %s) $part$, part,
            CASE WHEN jsonb_array_length(paths->i) < 2 THEN $e$''$e$
                 ELSE format($e$CASE jsonb_typeof(%s) WHEN 'object' THEN '' ELSE '-' END$e$,
                             parent) END);
    END LOOP;
    IF sources = '{}' THEN
        RETURN parts;
    END IF;
    -- With OFFSET 0 each source is worked out once for all the paths.
    RETURN format('(SELECT %s FROM (VALUES (%s) OFFSET 0) AS plain)', parts,
                  array_to_string(sources, ', '));
END $$;
COMMENT ON FUNCTION state.parts_at IS
    'SQL for the parts at these paths, of an allocation''s row or else of `document`, as '
    'src/model/filter/projection.h reads them. The query must get the paths as the named parameter.';

-- The answer is one row, since a row costs more to send than its parts do to find. They are named
-- in the innermost ORDER BY, or a plan with a sort would sort whole documents and take them after.
CREATE FUNCTION api.alloc_scan(r api.list_range, namespaces text[], condition jsonb,
                               most_rows integer, alloc_paths jsonb, job_paths jsonb,
                               OUT index bigint, OUT keys text, OUT last_index bigint,
                               OUT alloc_parts text, OUT job_parts text)
LANGUAGE plpgsql STABLE SET jit = off SET random_page_cost = 1.1 AS $$
BEGIN
    index := state.table_index('allocs');
    EXECUTE format($query$
        SELECT encode(coalesce(string_agg(state.stub_key(id, stub_digest), ''), ''), 'hex'),
               CASE WHEN ($1).backwards THEN min(create_index) ELSE max(create_index) END,
               string_agg(parts, E'\n'), string_agg(job_parts, E'\n')
          FROM (SELECT create_index, id, stub_digest, parts,
                       CASE WHEN $6 = '[]' OR job_copy = lag(job_copy) OVER () THEN '' ELSE (
                           SELECT %s
                             FROM (SELECT coalesce(
                                 (SELECT document FROM state.job_copies WHERE id = a.job_copy),
                                 state.job_outline(a.id)) AS document OFFSET 0) AS job)
                       END AS job_parts
                  FROM (SELECT create_index, id, stub_digest, job_copy, %s AS parts
                          FROM %s
                         WHERE state.in_range($1, $2, namespace, create_index, id) AND %s
                         ORDER BY %s, parts LIMIT $4) AS a) AS scanned
    $query$, state.parts_at(job_paths, '$6', false), state.parts_at(alloc_paths, '$5', true),
             state.range_source(r), state.alloc_condition(condition), state.range_order(r))
    INTO keys, last_index, alloc_parts, job_parts
    USING r, namespaces, condition, most_rows, alloc_paths, job_paths;
END $$;
COMMENT ON FUNCTION api.alloc_scan IS
    'As api.alloc_list, with the parts that a filter reads. Each allocation has a line in '
    '`alloc_parts`, and one in `job_parts` that is empty where the job is that of the line before.';

CREATE FUNCTION api.alloc_create_index(wanted uuid, OUT index bigint) LANGUAGE plpgsql STABLE AS $$
BEGIN
    index := coalesce((SELECT create_index FROM state.allocs WHERE id = wanted),
                      (SELECT create_index FROM state.collected_allocs WHERE id = wanted));
END $$;

-- The part of a list that a request selects; see src/model/paging/cursor.h.

CREATE TYPE api.list_range AS (
    by_id       boolean,
    backwards   boolean,
    first_index bigint,
    first_id    uuid,
    last_index  bigint,
    last_id     uuid,
    collected   boolean -- it takes in the allocations that were collected
);

-- A query that uses this is planned for the values that it was given, so the tests of the range
-- fold away and what is left is one range of one index.
CREATE FUNCTION state.in_range(r api.list_range, namespaces text[],
                                namespace text, create_index bigint, id uuid)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT state.in_namespaces(namespaces, namespace)
       AND (NOT r.by_id OR id BETWEEN r.first_id AND r.last_id)
       AND (r.by_id OR r.first_index = 0 AND r.first_id = '00000000-0000-0000-0000-000000000000'
                    OR (create_index, id) >= (r.first_index, r.first_id))
       AND (r.by_id OR r.last_index = 9223372036854775807
                    OR (create_index, id) <= (r.last_index, r.last_id))
$$;

CREATE FUNCTION state.range_order(r api.list_range) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN r.by_id THEN CASE WHEN r.backwards THEN 'id DESC' ELSE 'id' END
            WHEN r.backwards THEN 'create_index DESC, id DESC'
            ELSE 'create_index, id' END;

CREATE FUNCTION state.range_source(r api.list_range) RETURNS text LANGUAGE sql STABLE
RETURN CASE WHEN r.collected
            THEN format('(SELECT %1$s FROM state.allocs
                          UNION ALL SELECT %1$s FROM state.collected_allocs)',
                        'id, create_index, modify_index, create_time, modify_time, namespace, job_id,
                         task_group, node_id, deployment_id, name, eval_id, client_status,
                         desired_status, job_copy, job_type, job_version, stub_digest, document,
                         details, task_states')
            ELSE 'state.allocs' END || ' AS source';

CREATE FUNCTION api.range_seek(r api.list_range, namespaces text[],
                                loose_token text, OUT token text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    EXECUTE format($query$
        SELECT create_index || '.' || id
          FROM %s
         WHERE state.in_range($1, $2, namespace, create_index, id)
           AND create_index || '.' || id %s $3 COLLATE "C"
         ORDER BY %s LIMIT 1
    $query$, state.range_source(r),
             CASE WHEN r.backwards THEN '<=' ELSE '>=' END, state.range_order(r))
    INTO token USING r, namespaces, loose_token;
END $$;
COMMENT ON FUNCTION api.range_seek IS
    'The token of the first row whose token, as text, is at or past a malformed one.';

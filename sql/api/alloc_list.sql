-- Listing allocations.

-- Callers plan for the values that they were given, so the tests of the arguments fold away and
-- what is left is one range of one index.
CREATE FUNCTION state.alloc_window(only_namespace text, by_id boolean, backwards boolean,
                                   first_index bigint, first_id uuid,
                                   last_index bigint, last_id uuid)
RETURNS SETOF state.allocs LANGUAGE sql STABLE AS $$
    SELECT *
      FROM state.allocs AS a
     WHERE (only_namespace IS NULL OR a.namespace = only_namespace)
       AND (NOT by_id OR a.id BETWEEN first_id AND last_id)
       AND (by_id OR first_index = 0 AND first_id = '00000000-0000-0000-0000-000000000000'
                  OR (a.create_index, a.id) >= (first_index, first_id))
       AND (by_id OR last_index = 9223372036854775807
                  OR (a.create_index, a.id) <= (last_index, last_id))
     ORDER BY CASE WHEN NOT backwards AND NOT by_id THEN a.create_index END,
              CASE WHEN NOT backwards THEN a.id END,
              CASE WHEN backwards AND NOT by_id THEN a.create_index END DESC,
              CASE WHEN backwards THEN a.id END DESC
$$;
COMMENT ON FUNCTION state.alloc_window IS 'The rows of a window (src/model/window.h), in order.';

CREATE FUNCTION api.alloc_list(only_namespace text, by_id boolean, backwards boolean,
                               first_index bigint, first_id uuid, last_index bigint, last_id uuid,
                               loose_token text, most_rows bigint,
                               with_task_states boolean, with_resources boolean)
RETURNS TABLE (index bigint, id uuid, stub text)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    start record;
BEGIN
    index := state.table_index('allocs');
    RETURN NEXT;

    IF loose_token IS NOT NULL THEN
        SELECT a.create_index, a.id INTO start
          FROM state.alloc_window(only_namespace, by_id, backwards,
                                  first_index, first_id, last_index, last_id) AS a
         WHERE CASE WHEN backwards THEN a.create_index || '.' || a.id <= loose_token COLLATE "C"
                    ELSE a.create_index || '.' || a.id >= loose_token COLLATE "C" END
         LIMIT 1;
        IF NOT FOUND THEN
            RETURN;
        ELSIF backwards THEN
            last_index := start.create_index;
            last_id := start.id;
        ELSE
            first_index := start.create_index;
            first_id := start.id;
        END IF;
    END IF;

    RETURN QUERY
    SELECT a.create_index, a.id,
           concat(a.stub, ',"TaskStates":',
                  CASE WHEN with_task_states THEN a.task_states ELSE 'null' END,
                  CASE WHEN with_resources
                       THEN ',"AllocatedResources":' || (a.document->>'AllocatedResources') END,
                  '}')
      FROM state.alloc_window(only_namespace, by_id, backwards,
                              first_index, first_id, last_index, last_id) AS a
     LIMIT most_rows;
END $$;
COMMENT ON FUNCTION api.alloc_list IS
    'The table''s index in a first row, then each stub with its create index and id.';

-- Reading allocations by id, and the copies of their jobs.

CREATE FUNCTION state.job_outline(alloc uuid) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT jsonb_build_object(
                   'ID', job_id, 'Name', job_id, 'Namespace', namespace, 'Type', job_type,
                   'Version', job_version,
                   'TaskGroups', jsonb_build_array(jsonb_build_object(
                       'Name', task_group,
                       'Tasks', (SELECT jsonb_agg(jsonb_build_object('Name', task))
                                   FROM jsonb_object_keys(nullif(task_states, 'null')::jsonb) AS task))))
          FROM (SELECT namespace, job_id, job_type, job_version, task_group, task_states
                  FROM state.allocs WHERE id = alloc
                 UNION ALL
                SELECT namespace, job_id, job_type, job_version, task_group, task_states
                  FROM state.collected_allocs WHERE id = alloc
                 LIMIT 1) AS a);
END $$;
COMMENT ON FUNCTION state.job_outline IS
    'What an allocation itself tells of its job, for one imported without it: the CLI needs a Job.';

CREATE OR REPLACE FUNCTION state.alloc_json(a state.allocs, job jsonb) RETURNS text
LANGUAGE sql STABLE
RETURN '{"Job":' || coalesce(job, state.job_outline(a.id))::text || ',' || right(state.whole_text(
           a.document,
           CASE WHEN state.is_own(a) THEN a.details ELSE state.with_total_resources(a.details) END,
           a.task_states), -1);
COMMENT ON FUNCTION state.alloc_json IS
    'As a node''s list gives it. `nomad node status` needs Resources, which an imported stub lacks.';

CREATE FUNCTION api.allocs_get(ids uuid[])
RETURNS TABLE (namespace text, index bigint, written_index bigint, missing_index bigint, body text,
               job_copy bigint, job_key text, job text)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT a.namespace COLLATE "default", a.modify_index, a.written_index,
           (SELECT state.table_index('allocs')), a.body, a.job_copy,
           (SELECT encode(substr(digest, 1, 24), 'hex') FROM state.job_copies WHERE id = a.job_copy),
           CASE WHEN a.job_copy IS NULL AND a.body IS NOT NULL THEN state.job_outline(wanted)::text END
      FROM unnest(ids) WITH ORDINALITY AS given (wanted, place)
      LEFT JOIN LATERAL (SELECT l.namespace, l.modify_index, l.written_index, l.job_copy,
                                state.whole_text(l) AS body
                           FROM state.allocs AS l WHERE id = wanted OFFSET 0) AS a ON true
     ORDER BY place;
END $$;
COMMENT ON FUNCTION api.allocs_get IS
    'A row for each id: the allocation less its job, and either the id and cache key of the job''s '
    'copy or, if it has none, an outline as `job`. `missing_index` is the index to report with a 404.';

CREATE FUNCTION api.job_copies_get(ids bigint[]) RETURNS TABLE (job_copy bigint, job text)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY SELECT wanted, j.document::text
                   FROM unnest(ids) AS wanted,
                        LATERAL (SELECT document FROM state.job_copies WHERE id = wanted OFFSET 0) AS j;
END $$;

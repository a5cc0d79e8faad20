-- Reading allocations by id, and the copies of their jobs.

CREATE OR REPLACE FUNCTION state.job_copy(job jsonb) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    job_digest bytea := sha256(convert_to(job::text, 'UTF8'));
    copy bigint := (SELECT id FROM state.job_copies WHERE digest = job_digest);
BEGIN
    IF copy IS NULL AND job IS NOT NULL THEN
        INSERT INTO state.job_copies (digest, document) VALUES (job_digest, job)
        RETURNING id INTO copy;
    END IF;
    RETURN copy;
END $$;
COMMENT ON FUNCTION state.job_copy IS
    'The copy with this content, made if need be. The caller holds the counter.';

CREATE FUNCTION state.drop_unused_copies(copies bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM state.job_copies AS j
     WHERE id = ANY (copies)
       AND NOT EXISTS (SELECT FROM state.allocs WHERE job_copy = j.id OFFSET 0)
       AND NOT EXISTS (SELECT FROM state.collected_allocs WHERE job_copy = j.id OFFSET 0);
END $$;

CREATE OR REPLACE FUNCTION state.refuse_edit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'a job copy never changes: point the allocation at state.job_copy(new job)';
END $$;
CREATE OR REPLACE TRIGGER refuse_edit BEFORE UPDATE ON state.job_copies
    EXECUTE FUNCTION state.refuse_edit();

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
RETURN left(state.whole_text(a.document, CASE WHEN state.is_own(a) THEN a.details
                                              ELSE state.with_total_resources(a.details) END,
                             a.task_states), -1)
       || ',"Job":' || coalesce(job, state.job_outline(a.id))::text || '}';
COMMENT ON FUNCTION state.alloc_json IS
    'As a node''s list gives it. `nomad node status` needs Resources, which an imported stub lacks.';

CREATE FUNCTION api.allocs_get(ids uuid[])
RETURNS TABLE (namespace text, index bigint, written_index bigint, missing_index bigint, body text,
               job_copy bigint, job_key text, job text)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT a.namespace COLLATE "default", a.modify_index, a.written_index,
           (SELECT last_index FROM state.table_indexes WHERE name = 'allocs'), a.body, a.job_copy,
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

CREATE FUNCTION api.allocs_namespaces(ids uuid[]) RETURNS TABLE (namespace text)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY SELECT (SELECT a.namespace COLLATE "default" FROM state.allocs AS a WHERE id = wanted)
                   FROM unnest(ids) WITH ORDINALITY AS given (wanted, place) ORDER BY place;
END $$;

-- Jobs: the trigger that derives a row's columns from its document, and reading them. A job's
-- status and summary are not stored, but worked out from its allocations and evaluations.

CREATE FUNCTION state.prepare_job() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    d jsonb := state.stamp(NEW.document, OLD.document, false);
BEGIN
    NEW.document := d;
    NEW.namespace := d->>'Namespace';
    NEW.id := d->>'ID';
    NEW.parent_id := coalesce(d->>'ParentID', '');
    NEW.type := d->>'Type';
    NEW.stopped := coalesce(d->'Stop' = 'true', false);
    NEW.create_index := d->'CreateIndex';
    NEW.modify_index := d->'ModifyIndex';
    RETURN NEW;
END $$;

CALL state.serve_table('jobs', 'prepare_job');

CREATE FUNCTION state.job_status(j state.jobs) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN CASE
        WHEN j.type = 'system' OR (j.document->'ParameterizedJob' <> 'null' AND j.parent_id = '')
        THEN CASE WHEN j.stopped THEN 'dead' ELSE 'running' END
        WHEN EXISTS (SELECT FROM state.allocs
                      WHERE namespace = j.namespace AND job_id = j.id AND state.is_own(allocs)
                        AND desired_status = 'run' AND NOT state.has_finished(client_status))
        THEN 'running'
        WHEN EXISTS (SELECT FROM state.evals
                      WHERE namespace = j.namespace AND job_id = j.id
                        AND status IN ('pending', 'blocked'))
        THEN 'pending'
        ELSE 'dead' END;
END $$;

CREATE FUNCTION state.job_index(j state.jobs) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT max(greatest(
                   f.modify_index,
                   (SELECT max(modify_index + 0) FROM state.allocs
                     WHERE namespace = f.namespace AND job_id = f.id AND state.is_own(allocs)),
                   (SELECT max(modify_index) FROM state.evals
                     WHERE namespace = f.namespace AND job_id = f.id)))
          FROM state.jobs AS f
         WHERE f.namespace = j.namespace AND (f.id = j.id OR f.parent_id = j.id AND f.parent_id <> ''));
END $$;
COMMENT ON FUNCTION state.job_index IS 'The last write that bears on a job''s status or summary.';

CREATE FUNCTION state.job_summary(j state.jobs) RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE
    queued jsonb := (SELECT document->'QueuedAllocations' FROM state.evals
                      WHERE namespace = j.namespace AND job_id = j.id
                        AND status IN ('pending', 'blocked') AND document ? 'QueuedAllocations'
                      LIMIT 1);
BEGIN
    RETURN json_build_object(
        'Children', (SELECT json_build_object('Dead', count(*) FILTER (WHERE status = 'dead'),
                                              'Pending', count(*) FILTER (WHERE status = 'pending'),
                                              'Running', count(*) FILTER (WHERE status = 'running'))
                       FROM state.jobs AS c, state.job_status(c) AS status
                      WHERE c.namespace = j.namespace AND c.parent_id = j.id AND c.parent_id <> ''),
        'CreateIndex', j.create_index, 'JobID', j.id, 'ModifyIndex', state.job_index(j),
        'Namespace', j.namespace,
        'Summary', (
            SELECT json_object_agg(title, (
                       SELECT json_build_object(
                           'Complete', count(*) FILTER (WHERE client_status = 'complete'),
                           'Failed', count(*) FILTER (WHERE client_status = 'failed'),
                           'Lost', count(*) FILTER (WHERE client_status = 'lost'),
                           'Queued', coalesce(queued->title, '0'),
                           'Running', count(*) FILTER (WHERE client_status = 'running'),
                           'Starting', count(*) FILTER (WHERE client_status = 'pending'),
                           'Unknown', 0)
                         FROM state.allocs
                        WHERE namespace = j.namespace AND job_id = j.id AND task_group = title
                          AND state.is_own(allocs)))
              FROM jsonb_array_elements_text(
                       jsonb_path_query_array(j.document, '$.TaskGroups[*].Name')) AS title));
END $$;

CREATE FUNCTION state.job_json(j state.jobs) RETURNS jsonb LANGUAGE sql STABLE
RETURN j.document || jsonb_build_object('Status', state.job_status(j));

CREATE FUNCTION state.job_stub(j state.jobs, with_meta boolean) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d jsonb := j.document || '{}';
BEGIN
    RETURN jsonb_build_object(
        'CreateIndex', j.create_index, 'Datacenters', d->'Datacenters', 'ID', j.id,
        'JobModifyIndex', d->'JobModifyIndex', 'JobSummary', state.job_summary(j),
        'ModifyIndex', j.modify_index, 'Multiregion', NULL, 'Name', d->'Name',
        'Namespace', j.namespace, 'NodePool', d->'NodePool',
        'ParameterizedJob', d->'ParameterizedJob' <> 'null' AND j.parent_id = '',
        'ParentID', j.parent_id, 'Periodic', false, 'Priority', d->'Priority',
        'Status', state.job_status(j), 'StatusDescription', '', 'Stop', j.stopped,
        'SubmitTime', d->'SubmitTime', 'Type', j.type)
        || CASE WHEN with_meta AND d->'Meta' <> 'null' THEN jsonb_build_object('Meta', d->'Meta')
                ELSE '{}' END;
END $$;

CREATE FUNCTION api.job_get(in_namespace text, wanted text, summary boolean,
                            OUT index bigint, OUT body text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT state.job_index(j),
           CASE WHEN summary THEN state.job_summary(j)::text ELSE state.job_json(j)::text END
      INTO index, body
      FROM state.jobs AS j
     WHERE j.namespace = in_namespace AND j.id = wanted;
    index := coalesce(index, state.table_index('jobs'));
END $$;

CREATE FUNCTION api.job_list(q api.listing) RETURNS SETOF api.listed LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NEXT state.list_head(greatest(state.table_index('jobs'), state.table_index('allocs'),
                                         state.table_index('evals')));
    RETURN QUERY EXECUTE format($query$
        SELECT 0::bigint, namespace || '.' || id,
               CASE WHEN $1.with_records THEN state.job_json(j)::text END,
               state.job_stub(j, $1.options ? 'meta')::text
          FROM (SELECT namespace, id, j FROM state.jobs AS j
                 WHERE state.in_namespaces($1.namespaces, namespace) AND starts_with(id, $1.prefix)
                   AND ($1.start = '' OR (namespace, id) %s (split_part($1.start, '.', 1),
                                                             substring($1.start FROM '\.(.*)')))
                 ORDER BY namespace %2$s, id %2$s LIMIT $1.most_rows) AS page
    $query$, state.onwards(q), state.direction(q)) USING q;
END $$;

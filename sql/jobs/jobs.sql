-- Jobs: the trigger that derives a row's columns from its document, and reading them. A job's
-- status and the counts in its summary are in state.job_states (states.sql).

CREATE FUNCTION state.prepare_job() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    d jsonb := NEW.document;
BEGIN
    IF state.is_stamped(d, NEW.modify_index, OLD.modify_index) IS NOT TRUE THEN
        d := state.stamp(d, OLD.document, false);
        NEW.document := d;
    END IF;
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

CREATE FUNCTION state.job_summary(job jsonb, s state.job_states) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN json_build_object(
        'Children', json_build_object('Dead', s.dead_children, 'Pending', s.pending_children,
                                      'Running', s.running_children),
        'CreateIndex', s.create_index, 'JobID', s.job_id, 'ModifyIndex', s.summary_index,
        'Namespace', s.namespace,
        'Summary', (
            SELECT json_object_agg(title, json_build_object(
                       'Complete', coalesce(counts->('complete/' || title), '0'),
                       'Failed', coalesce(counts->('failed/' || title), '0'),
                       'Lost', coalesce(counts->('lost/' || title), '0'),
                       'Queued', coalesce(s.queued->title, '0'),
                       'Running', coalesce(counts->('running/' || title), '0'),
                       'Starting', coalesce(counts->('pending/' || title), '0'),
                       'Unknown', 0))
              FROM (SELECT s.counts || '{}' OFFSET 0) AS decompressed (counts),
                   jsonb_array_elements_text(
                       jsonb_path_query_array(job, '$.TaskGroups[*].Name')) AS title));
END $$;

CREATE FUNCTION state.job_json(j state.jobs, s state.job_states) RETURNS jsonb LANGUAGE sql STABLE
RETURN j.document || jsonb_build_object('Status', s.status);

CREATE FUNCTION state.job_stub(j state.jobs, s state.job_states, with_meta boolean) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    d jsonb := j.document || '{}';
BEGIN
    RETURN jsonb_build_object(
        'CreateIndex', j.create_index, 'Datacenters', d->'Datacenters', 'ID', j.id,
        'JobModifyIndex', d->'JobModifyIndex', 'JobSummary', state.job_summary(d, s),
        'ModifyIndex', j.modify_index, 'Multiregion', NULL, 'Name', d->'Name',
        'Namespace', j.namespace, 'NodePool', d->'NodePool',
        'ParameterizedJob', d->'ParameterizedJob' <> 'null' AND j.parent_id = '',
        'ParentID', j.parent_id, 'Periodic', false, 'Priority', d->'Priority',
        'Status', s.status, 'StatusDescription', '', 'Stop', j.stopped,
        'SubmitTime', d->'SubmitTime', 'Type', j.type)
        || CASE WHEN with_meta AND d->'Meta' <> 'null' THEN jsonb_build_object('Meta', d->'Meta')
                ELSE '{}' END;
END $$;

CREATE FUNCTION api.job_get(in_namespace text, wanted text, summary boolean,
                            OUT index bigint, OUT is_parent boolean, OUT body text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT CASE WHEN summary THEN s.summary_index ELSE s.job_index END,
           s.is_standing AND j.type <> 'system',
           CASE WHEN summary THEN state.job_summary(j.document, s)::text
                ELSE state.job_json(j, s)::text END
      INTO index, is_parent, body
      FROM state.jobs AS j JOIN state.job_states AS s ON (s.namespace, s.job_id) = (j.namespace, j.id)
     WHERE j.namespace = in_namespace AND j.id = wanted;
    index := coalesce(index, state.table_index('jobs'));
END $$;

CREATE FUNCTION api.job_list(q api.listing) RETURNS SETOF api.listed LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NEXT state.list_head(greatest(state.table_index('jobs'), state.table_index('allocs'),
                                         state.table_index('evals')));
    RETURN QUERY EXECUTE format($query$
        SELECT 0::bigint, namespace || '.' || id,
               CASE WHEN $1.with_records THEN state.job_json(j, s)::text END,
               state.job_stub(j, s, $1.options ? 'meta')::text
          FROM (SELECT namespace, id, j FROM state.jobs AS j
                 WHERE state.in_namespaces($1.namespaces, namespace) AND starts_with(id, $1.prefix)
                   AND ($1.start = '' OR (namespace, id) %s (split_part($1.start, '.', 1),
                                                             substring($1.start FROM '\.(.*)')))
                 ORDER BY namespace %2$s, id %2$s LIMIT $1.most_rows) AS page,
               LATERAL (SELECT s FROM state.job_states AS s
                         WHERE (s.namespace, job_id) = (page.namespace, id) OFFSET 0) AS kept
    $query$, state.onwards(q), state.direction(q)) USING q;
END $$;

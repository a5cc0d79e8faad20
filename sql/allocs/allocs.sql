-- Allocations: how a row follows its document, and reading one.

CREATE OR REPLACE FUNCTION state.transition(given jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE
RETURN '{"ForceReschedule": null, "Migrate": null, "MigrateDisablePlacement": null,
         "NoShutdownDelay": null, "Reschedule": null}'::jsonb
       || coalesce(nullif(given, 'null'), '{}');
COMMENT ON FUNCTION state.transition IS 'A desired transition with all of its members.';

CREATE FUNCTION state.stub(a state.allocs) RETURNS json LANGUAGE sql STABLE
RETURN json_build_object(
    'ClientDescription', coalesce(a.document->>'ClientDescription', ''),
    'ClientStatus', a.client_status,
    'CreateIndex', a.create_index,
    'CreateTime', a.create_time,
    'DeploymentStatus', a.document->'DeploymentStatus',
    'DesiredDescription', coalesce(a.document->>'DesiredDescription', ''),
    'DesiredStatus', a.desired_status,
    'DesiredTransition', state.transition(a.document->'DesiredTransition'),
    'EvalID', a.eval_id,
    'FollowupEvalID', coalesce(a.document->>'FollowupEvalID', ''),
    'ID', a.id,
    'JobID', a.job_id,
    'JobType', a.job_type,
    'JobVersion', a.job_version,
    'ModifyIndex', a.modify_index,
    'ModifyTime', a.modify_time,
    'Name', a.name,
    'Namespace', a.namespace,
    'NextAllocation', coalesce(a.document->>'NextAllocation', ''),
    'NodeID', a.node_id,
    'NodeName', coalesce(a.document->>'NodeName', ''),
    'PreemptedAllocations', a.document->'PreemptedAllocations',
    'PreemptedByAllocation', coalesce(a.document->>'PreemptedByAllocation', ''),
    'RescheduleTracker', a.document->'RescheduleTracker',
    'TaskGroup', a.task_group);
COMMENT ON FUNCTION state.stub IS
    'What a list shows of an allocation, apart from its optional TaskStates and AllocatedResources. '
    'A row stores it without the closing brace, so that those can be appended.';

CREATE FUNCTION state.stub_members() RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT json_object_keys(state.stub(NULL::state.allocs)));
COMMENT ON FUNCTION state.stub_members IS 'The names of a stub''s members, in order.';

CREATE OR REPLACE FUNCTION state.prepare_alloc() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    -- The concatenation decompresses it once, instead of once for each member read below.
    d jsonb := CASE WHEN state.is_stamped(NEW.document, NEW.modify_index, OLD.modify_index)
                    THEN NEW.document ELSE state.stamp(NEW.document, OLD.document, true) END || '{}';
BEGIN
    NEW.document := d;
    NEW.id := d->>'ID';
    NEW.create_index := d->'CreateIndex';
    NEW.modify_index := d->'ModifyIndex';
    NEW.written_index := state.write_index();
    NEW.create_time := coalesce(d->'CreateTime', '0');
    NEW.modify_time := coalesce(d->'ModifyTime', '0');
    NEW.namespace := d->>'Namespace';
    NEW.job_id := coalesce(d->>'JobID', '');
    NEW.task_group := coalesce(d->>'TaskGroup', '');
    NEW.node_id := coalesce(d->>'NodeID', '');
    NEW.deployment_id := coalesce(d->>'DeploymentID', '');
    NEW.name := coalesce(d->>'Name', '');
    NEW.eval_id := coalesce(d->>'EvalID', '');
    NEW.client_status := coalesce(d->>'ClientStatus', '');
    NEW.desired_status := coalesce(d->>'DesiredStatus', '');
    NEW.finish_time := CASE WHEN state.has_finished(NEW.client_status)
                            THEN coalesce(OLD.finish_time, NEW.modify_time) END;
    NEW.task_states := coalesce(d->>'TaskStates', 'null');
    NEW.stub := left(state.stub(NEW)::text, -1);
    RETURN NEW;
END $$;

CALL state.serve_table('allocs', 'prepare_alloc');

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

CREATE OR REPLACE FUNCTION state.job_outline(a state.allocs) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN jsonb_build_object(
        'ID', a.job_id, 'Name', a.job_id, 'Namespace', a.namespace, 'Type', a.job_type,
        'Version', a.job_version,
        'TaskGroups', jsonb_build_array(jsonb_build_object(
            'Name', a.task_group,
            'Tasks', (SELECT jsonb_agg(jsonb_build_object('Name', task))
                        FROM jsonb_object_keys(nullif(a.document->'TaskStates', 'null')) AS task))));
END $$;
COMMENT ON FUNCTION state.job_outline IS
    'What an allocation itself tells of its job, for one imported without it: the CLI needs a Job.';

CREATE OR REPLACE FUNCTION state.alloc_json(a state.allocs, job jsonb) RETURNS text
LANGUAGE sql STABLE
RETURN left(CASE WHEN state.is_own(a) THEN a.document
                 ELSE state.with_total_resources(a.document) END::text, -1)
       || ',"Job":' || coalesce(job, state.job_outline(a))::text || '}';
COMMENT ON FUNCTION state.alloc_json IS
    'As a node''s list gives it. `nomad node status` needs Resources, which an imported stub lacks.';

CREATE FUNCTION state.job_outline_text(alloc_id uuid) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT state.job_outline(a) FROM state.allocs AS a WHERE a.id = alloc_id);
END $$;

CREATE FUNCTION api.allocs_get(ids uuid[])
RETURNS TABLE (namespace text, index bigint, written_index bigint, missing_index bigint, body text,
               job_copy bigint, job_key text, job text)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT a.namespace COLLATE "default", a.modify_index, a.written_index,
           (SELECT last_index FROM state.table_indexes WHERE name = 'allocs'), a.document::text,
           a.job_copy,
           (SELECT encode(substr(digest, 1, 24), 'hex') FROM state.job_copies WHERE id = a.job_copy),
           CASE WHEN a.job_copy IS NULL THEN state.job_outline_text(wanted) END
      FROM unnest(ids) WITH ORDINALITY AS given (wanted, place)
      LEFT JOIN LATERAL (SELECT l.namespace, l.modify_index, l.written_index, l.document, l.job_copy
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

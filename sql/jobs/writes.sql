-- Registering, dispatching and stopping jobs. The worker has already checked the job and filled in
-- its defaults (src/model/job/job_spec.h).

CREATE TYPE api.job_outcome AS (index bigint, job_index bigint, job_id text, eval_id uuid);

CREATE FUNCTION state.job_spec(job jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN job - '{CreateIndex, JobModifyIndex, ModifyIndex, NomadTokenID, Status, SubmitTime,
               Version}'::text[];
COMMENT ON FUNCTION state.job_spec IS
    'A job without the members that the server sets, for telling whether a new version differs.';

CREATE FUNCTION state.store_job(job jsonb, previous jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    IF state.job_spec(job) = state.job_spec(previous) THEN
        RETURN previous;
    END IF;
    INSERT INTO state.jobs (document)
    VALUES (job || jsonb_build_object(
        'Version', coalesce((previous->'Version')::bigint + 1, 0), 'Status', 'pending',
        'JobModifyIndex', state.write_index(), 'SubmitTime', state.now_ns()))
        ON CONFLICT (namespace, id) DO UPDATE SET document = excluded.document
    RETURNING document INTO job;
    RETURN job;
END $$;
COMMENT ON FUNCTION state.store_job IS
    'Stores a job as a new version, unless it equals `previous`. Gives what is stored.';

CREATE FUNCTION state.evaluate_job(job jsonb, cause text, priority integer)
RETURNS api.job_outcome LANGUAGE plpgsql AS $$
DECLARE
    outcome api.job_outcome := (state.write_index(), job->'JobModifyIndex', job->>'ID', NULL);
BEGIN
    IF job->'ParameterizedJob' = 'null' OR job->'Dispatched' = 'true' THEN
        outcome.eval_id := state.request_eval(
            job, cause, jsonb_strip_nulls(jsonb_build_object('Priority', nullif(priority, 0))));
    END IF;
    RETURN outcome;
END $$;

CREATE FUNCTION state.lock_job(in_namespace text, wanted text) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    PERFORM state.write_index();
    RETURN (SELECT document FROM state.jobs WHERE namespace = in_namespace AND id = wanted);
END $$;
COMMENT ON FUNCTION state.lock_job IS
    'Takes the counter, so that the job cannot change, and gives the job or NULL.';

CREATE FUNCTION state.with_counts_of(job jsonb, previous jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE
RETURN job || jsonb_build_object('TaskGroups', (
    SELECT jsonb_agg(g || jsonb_build_object('Count', coalesce(
               (SELECT old->'Count' FROM jsonb_array_elements(previous->'TaskGroups') AS old
                 WHERE old->'Name' = g->'Name'), g->'Count')) ORDER BY place)
      FROM jsonb_array_elements(job->'TaskGroups') WITH ORDINALITY AS groups (g, place)));

CREATE FUNCTION state.with_resources_of(job jsonb, previous jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE
RETURN job || jsonb_build_object('TaskGroups', (
    SELECT jsonb_agg(g || jsonb_build_object('Tasks', (
               SELECT jsonb_agg(t || jsonb_build_object('Resources', coalesce(
                          (SELECT task->'Resources' FROM jsonb_array_elements(old->'Tasks') AS task
                            WHERE task->'Name' = t->'Name'), t->'Resources')) ORDER BY place)
                 FROM jsonb_array_elements(g->'Tasks') WITH ORDINALITY AS tasks (t, place)))
               ORDER BY place)
      FROM jsonb_array_elements(job->'TaskGroups') WITH ORDINALITY AS groups (g, place)
      LEFT JOIN jsonb_array_elements(previous->'TaskGroups') AS old ON old->'Name' = g->'Name'));

CREATE FUNCTION api.job_register(job jsonb, only_at_index bigint, keep_counts boolean,
                                 keep_resources boolean, priority integer, source jsonb)
RETURNS api.job_outcome LANGUAGE plpgsql AS $$
DECLARE
    previous jsonb := state.lock_job(job->>'Namespace', job->>'ID');
BEGIN
    IF NOT EXISTS (SELECT FROM state.namespaces WHERE name = job->>'Namespace') THEN
        PERFORM state.fail(400, format('job %s is in nonexistent namespace %s',
                                       job->'ID', job->'Namespace'));
    ELSIF only_at_index <> coalesce(previous->'JobModifyIndex', '0')::bigint THEN
        PERFORM state.fail(409, format('Enforcing job modify index %s: %s', only_at_index, CASE
            WHEN previous IS NULL THEN 'job does not exist'
            WHEN only_at_index = 0 THEN 'job already exists'
            ELSE 'job exists with conflicting job modify index: ' || (previous->'JobModifyIndex')::text
            END));
    ELSIF previous->'Type' <> job->'Type' THEN
        PERFORM state.fail(400, format('cannot update job from type %s to %s',
                                       previous->'Type', job->'Type'));
    ELSIF previous->'Dispatched' = 'true' THEN
        PERFORM state.fail(400, 'cannot update a dispatched job');
    ELSIF (previous->'ParameterizedJob' = 'null') <> (job->'ParameterizedJob' = 'null') THEN
        PERFORM state.fail(400, 'cannot update a job to or from being parameterized');
    END IF;
    IF keep_counts THEN
        job := state.with_counts_of(job, previous);
    END IF;
    IF keep_resources THEN
        job := state.with_resources_of(job, previous);
    END IF;
    job := state.store_job(job, previous);
    PERFORM state.keep_source(job, source);
    RETURN state.evaluate_job(job, 'job-register', priority);
END $$;

CREATE FUNCTION api.job_dispatch(child jsonb) RETURNS api.job_outcome LANGUAGE plpgsql AS $$
DECLARE
    parent jsonb := state.lock_job(child->>'Namespace', child->>'ParentID');
    twin state.jobs;
BEGIN
    IF parent->'JobModifyIndex' IS DISTINCT FROM child->'JobModifyIndex' THEN
        PERFORM state.fail(409, 'the job changed while it was being dispatched; try again');
    END IF;
    IF child->>'DispatchIdempotencyToken' <> '' THEN
        SELECT * INTO twin FROM state.jobs
         WHERE namespace = child->>'Namespace' AND parent_id = child->>'ParentID' AND parent_id <> ''
           AND document->'DispatchIdempotencyToken' = child->'DispatchIdempotencyToken';
        IF FOUND THEN
            RETURN (twin.modify_index, twin.create_index, twin.id, NULL::uuid);
        END IF;
    END IF;
    RETURN state.evaluate_job(state.store_job(child, NULL), 'job-register', 0);
END $$;

CREATE FUNCTION api.job_deregister(in_namespace text, doomed text, purge boolean,
                                   no_shutdown_delay boolean, priority integer)
RETURNS api.job_outcome LANGUAGE plpgsql AS $$
DECLARE
    job jsonb := state.lock_job(in_namespace, doomed);
BEGIN
    IF job IS NULL THEN
        RETURN (0::bigint, 0::bigint, doomed, NULL::uuid);
    ELSIF purge THEN
        DELETE FROM state.jobs WHERE namespace = in_namespace AND id = doomed;
        DELETE FROM state.allocs
         WHERE namespace = in_namespace AND job_id = doomed AND state.is_own(allocs);
        UPDATE state.evals SET document = document || '{"Status": "canceled"}'
         WHERE namespace = in_namespace AND job_id = doomed AND status IN ('pending', 'blocked');
        RETURN state.evaluate_job(job, 'job-deregister', priority);
    END IF;

    UPDATE state.allocs
       SET document = document || state.transition_members(document, '{"NoShutdownDelay": true}',
                                                           state.write_index())
     WHERE no_shutdown_delay AND namespace = in_namespace AND job_id = doomed AND state.is_own(allocs)
       AND NOT state.has_finished(client_status);
    UPDATE state.evals SET document = document || '{"Status": "canceled"}'
     WHERE namespace = in_namespace AND job_id = doomed AND status = 'pending' AND wait_until > now();
    RETURN state.evaluate_job(state.store_job(job || '{"Stop": true}', job), 'job-deregister',
                              priority);
END $$;

-- Registering, dispatching and stopping jobs. The worker has already checked the job and filled in
-- its defaults (src/model/job/job_spec.h).
--
-- A job may be megabytes large, and each change to a jsonb value copies all of it. So a write reads,
-- compares and merges before it takes the counter, and starts again if the job has changed by then.

CREATE TYPE api.job_outcome AS (index bigint, job_index bigint, job_id text, eval_id uuid);

CREATE FUNCTION state.job_spec(job jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN job - '{CreateIndex, JobModifyIndex, ModifyIndex, NomadTokenID, Status, SubmitTime,
               Version}'::text[];
COMMENT ON FUNCTION state.job_spec IS
    'A job without the members that the server sets, for telling whether a new version differs.';

CREATE FUNCTION state.read_job(in_namespace text, wanted text) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    -- The concatenation decompresses it once, instead of once for each member that is read.
    RETURN (SELECT document || '{}' FROM state.jobs WHERE namespace = in_namespace AND id = wanted);
END $$;

CREATE FUNCTION state.lock_job(in_namespace text, wanted text, as_read jsonb) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM state.write_index();
    RETURN (SELECT modify_index FROM state.jobs WHERE namespace = in_namespace AND id = wanted)
           IS NOT DISTINCT FROM (as_read->'ModifyIndex')::bigint;
END $$;
COMMENT ON FUNCTION state.lock_job IS
    'Takes the counter, so that the job cannot change. False if it has since state.read_job.';

CREATE FUNCTION state.store_job(job jsonb, previous jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    index bigint := state.write_index();
BEGIN
    job := job || jsonb_build_object(
        'Version', coalesce((previous->'Version')::bigint + 1, 0), 'Status', 'pending',
        'CreateIndex', coalesce((previous->'CreateIndex')::bigint, index), 'ModifyIndex', index,
        'JobModifyIndex', index, 'SubmitTime', state.now_ns());
    IF previous IS NULL THEN
        INSERT INTO state.jobs (modify_index, document) VALUES (index, job);
    ELSE
        UPDATE state.jobs SET modify_index = index, document = job
         WHERE namespace = job->>'Namespace' AND id = job->>'ID';
    END IF;
    RETURN job;
END $$;
COMMENT ON FUNCTION state.store_job IS
    'Stores a job as the version after `previous`, which is NULL for a new job. Gives what is stored.';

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

CREATE FUNCTION state.check_new_version(job jsonb, previous jsonb, only_at_index bigint) RETURNS void
LANGUAGE plpgsql AS $$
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
END $$;

CREATE FUNCTION api.job_register(given jsonb, only_at_index bigint, keep_counts boolean,
                                 keep_resources boolean, priority integer, source jsonb)
RETURNS api.job_outcome LANGUAGE plpgsql AS $$
DECLARE
    previous jsonb;
    job jsonb;
    is_same boolean;
BEGIN
    LOOP
        previous := state.read_job(given->>'Namespace', given->>'ID');
        job := given;
        IF keep_counts THEN
            job := state.with_counts_of(job, previous);
        END IF;
        IF keep_resources THEN
            job := state.with_resources_of(job, previous);
        END IF;
        is_same := state.job_spec(job) = state.job_spec(previous);
        EXIT WHEN state.lock_job(given->>'Namespace', given->>'ID', previous);
    END LOOP;

    PERFORM state.check_new_version(job, previous, only_at_index);
    IF is_same THEN
        RETURN state.evaluate_job(previous, 'job-register', priority);
    END IF;
    job := state.store_job(job, previous);
    PERFORM state.keep_source(job, source);
    RETURN state.evaluate_job(job, 'job-register', priority);
END $$;

CREATE FUNCTION api.job_dispatch(child jsonb) RETURNS api.job_outcome LANGUAGE plpgsql
SET enable_seqscan = off AS $$
DECLARE
    home text := child->>'Namespace';
    parent text := child->>'ParentID';
    token text := child->>'DispatchIdempotencyToken';
    twin api.job_outcome;
BEGIN
    -- The child is still the copy of its parent that the worker made, with the parent's indexes.
    IF NOT state.lock_job(home, parent, child) THEN
        PERFORM state.fail(409, 'the job changed while it was being dispatched; try again');
    END IF;
    IF token <> '' THEN
        SELECT modify_index, create_index, id, NULL INTO twin FROM state.jobs
         WHERE namespace = home AND parent_id = parent AND parent_id <> ''
           AND document->>'DispatchIdempotencyToken' = token;
        IF FOUND THEN
            RETURN twin;
        END IF;
    END IF;
    RETURN state.evaluate_job(state.store_job(child, NULL), 'job-register', 0);
END $$;

CREATE FUNCTION api.job_deregister(in_namespace text, doomed text, purge boolean,
                                   no_shutdown_delay boolean, priority integer)
RETURNS api.job_outcome LANGUAGE plpgsql AS $$
DECLARE
    previous jsonb;
    job jsonb;
    outcome api.job_outcome;
BEGIN
    LOOP
        previous := state.read_job(in_namespace, doomed);
        IF previous IS NULL THEN
            RETURN (0::bigint, 0::bigint, doomed, NULL::uuid);
        END IF;
        job := CASE WHEN purge THEN previous - 'TaskGroups' ELSE previous || '{"Stop": true}' END;
        EXIT WHEN state.lock_job(in_namespace, doomed, previous);
    END LOOP;

    IF purge THEN
        DELETE FROM state.jobs WHERE namespace = in_namespace AND id = doomed;
        job := job || jsonb_build_object('ModifyIndex', state.write_index(),
                                         'JobModifyIndex', state.write_index());
    ELSIF previous->'Stop' IS DISTINCT FROM 'true' THEN
        job := state.store_job(job, previous);
    END IF;
    outcome := state.evaluate_job(job, 'job-deregister', priority);
    PERFORM state.start_stop(in_namespace, doomed, (previous->'CreateIndex')::bigint, purge,
                             no_shutdown_delay, outcome.eval_id);
    RETURN outcome;
END $$;

-- Evaluations at work: what asks for one, claiming one, and storing its plan.
--
-- A worker claims, plans and stores in one transaction that holds the counter. So no two plans can
-- give away the same room, and a worker that dies leaves the evaluation pending for the next.

CREATE FUNCTION state.new_eval(job jsonb, triggered_by text, members jsonb) RETURNS jsonb
LANGUAGE sql VOLATILE
RETURN jsonb_strip_nulls(jsonb_build_object(
    'ID', gen_random_uuid(), 'Namespace', job->'Namespace', 'JobID', job->'ID',
    'Type', nullif(job->>'Type', ''), 'Priority', job->'Priority',
    'JobModifyIndex', job->'ModifyIndex', 'TriggeredBy', triggered_by, 'Status', 'pending')
    || members);

CREATE FUNCTION state.request_eval(job jsonb, triggered_by text, members jsonb DEFAULT '{}')
RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    made uuid;
BEGIN
    INSERT INTO state.evals (document) VALUES (state.new_eval(job, triggered_by, members))
    RETURNING id INTO made;
    RETURN made;
END $$;
COMMENT ON FUNCTION state.request_eval IS 'Makes a pending evaluation of a job, and gives its id.';

CREATE FUNCTION state.is_due(e state.evals) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT e.status = 'pending' AND (e.wait_until IS NULL OR e.wait_until <= now())
$$;

CREATE FUNCTION state.unblock_evals() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM state.evals WHERE status = 'blocked') THEN
        UPDATE state.evals SET document = document || '{"Status": "pending"}'
         WHERE status = 'blocked';
    END IF;
END $$;

CREATE FUNCTION state.alloc_moved_on() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    ended boolean := NOT state.has_finished(OLD.client_status)
                     AND (TG_OP = 'DELETE' OR state.has_finished(NEW.client_status));
    job state.jobs;
    cause text;
BEGIN
    IF ended THEN
        PERFORM state.unblock_evals();
    END IF;

    SELECT * INTO job FROM state.jobs WHERE namespace = OLD.namespace AND id = OLD.job_id;
    IF ended AND OLD.desired_status = 'run' THEN
        cause := CASE WHEN NEW.client_status = 'lost' THEN 'node-update'
                      WHEN NEW.client_status = 'complete' AND job.type = 'batch' THEN NULL
                      ELSE 'alloc-failure' END;
    ELSIF NEW.document#>'{DeploymentStatus,Healthy}' = 'true'
          AND EXISTS (SELECT FROM state.allocs
                       WHERE namespace = job.namespace AND job_id = job.id AND state.is_own(allocs)
                         AND desired_status = 'run' AND NOT state.has_finished(client_status)
                         AND job_version <> (job.document->'Version')::bigint) THEN
        cause := 'rolling-update';
    END IF;

    IF cause IS NOT NULL AND NOT job.stopped
       AND NOT EXISTS (SELECT FROM state.evals AS e
                        WHERE namespace = job.namespace AND job_id = job.id AND state.is_due(e)) THEN
        PERFORM state.request_eval(job.document, cause);
    END IF;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION state.alloc_moved_on IS
    'An allocation that ends leaves room and may need replacing; one that is healthy lets a '
    'rolling update go on.';

CREATE TRIGGER schedule_on_update AFTER UPDATE ON state.allocs FOR EACH ROW
    WHEN (state.is_own(NEW) AND NOT state.has_finished(OLD.client_status)
          AND (state.has_finished(NEW.client_status)
               OR NEW.document->'DeploymentStatus' IS DISTINCT FROM OLD.document->'DeploymentStatus'))
    EXECUTE FUNCTION state.alloc_moved_on();
CREATE TRIGGER schedule_on_delete AFTER DELETE ON state.allocs FOR EACH ROW
    WHEN (state.is_own(OLD) AND NOT state.has_finished(OLD.client_status))
    EXECUTE FUNCTION state.alloc_moved_on();

CREATE FUNCTION state.node_changed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.status = 'ready' THEN
        PERFORM state.unblock_evals();
        PERFORM state.request_eval(document, 'node-update',
                                   jsonb_build_object('NodeID', NEW.id,
                                                      'NodeModifyIndex', NEW.modify_index))
           FROM state.jobs WHERE type = 'system' AND NOT stopped;
    END IF;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION state.node_changed IS
    'A node that is ready offers room.';

CREATE TRIGGER schedule_on_change AFTER INSERT OR UPDATE OR DELETE ON state.nodes FOR EACH ROW
    EXECUTE FUNCTION state.node_changed();

-- The index of pending evaluations holds mostly dead entries, and only a plain index scan marks
-- those that it passes. So this and api.eval_claim allow no other scan.
CREATE FUNCTION api.eval_next(OUT milliseconds bigint) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    milliseconds := (SELECT ceil(1000 * extract(epoch FROM min(greatest(wait_until, now())) - now()))
                       FROM state.evals WHERE status = 'pending');
END $$;
COMMENT ON FUNCTION api.eval_next IS 'How long until an evaluation is due; NULL if none is pending.';

CREATE FUNCTION state.allocs_to_plan(job state.jobs) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT json_agg(
                   a.document - '{AllocatedResources, Metrics, Resources, SharedResources,
                                  TaskResources, TaskStates}'::text[]
                   || jsonb_build_object(
                       'JobCopy', a.job_copy::text, 'JobVersion', a.job_version,
                       'CPU', a.cpu, 'MemoryMB', a.memory_mb, 'Ports', a.ports,
                       'FinishedAt', a.finish_time,
                       'AwaitsFollowup', EXISTS (
                           SELECT FROM state.evals AS e
                            WHERE e.id = (a.document->>'FollowupEvalID')::uuid
                              AND e.wait_until > now()))
                   ORDER BY a.create_index, a.id)
          FROM state.allocs AS a
         WHERE a.namespace = job.namespace AND a.job_id = job.id AND state.is_own(a)
           AND NOT (state.has_finished(a.client_status) AND a.document ? 'NextAllocation'));
END $$;

CREATE FUNCTION state.nodes_to_plan() RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT json_agg(n.document - '{Drivers, Events}'::text[] || jsonb_build_object('Used', (
                   SELECT jsonb_build_object(
                              'CPU', sum(a.cpu), 'MemoryMB', sum(a.memory_mb),
                              'Ports', jsonb_path_query_array(jsonb_agg(a.ports), '$[*][*]'))
                     FROM state.allocs AS a
                    WHERE a.node_id = n.id::text AND state.is_own(a)
                      AND NOT state.has_finished(a.client_status)))
               ORDER BY n.id)
          FROM state.nodes AS n WHERE n.status = 'ready');
END $$;

CREATE FUNCTION api.eval_claim(OUT claimed uuid[], OUT placement_input json) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    job state.jobs;
    triggers json;
BEGIN
    -- A worker that freezes must not hold the counter for long.
    SET LOCAL idle_in_transaction_session_timeout = '3s';
    PERFORM state.write_index();

    -- The job is purged, or is Nomad's: there is nothing to place.
    UPDATE state.evals SET document = document || '{"Status": "complete"}'
     WHERE id = ANY (ARRAY(SELECT id FROM state.evals AS e
                            WHERE state.is_due(e)
                              AND NOT EXISTS (SELECT FROM state.jobs
                                               WHERE namespace = e.namespace AND id = e.job_id)
                            LIMIT 200));

    -- By modify_index, so that a job with much to place lets others have their turn.
    SELECT j.* INTO job
      FROM state.evals AS e JOIN state.jobs AS j ON j.namespace = e.namespace AND j.id = e.job_id
     WHERE state.is_due(e)
     ORDER BY e.document->'Priority' DESC NULLS LAST, e.modify_index
     LIMIT 1;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    -- One plan answers all of the job's evaluations. The first is the one that a caller follows.
    SELECT array_agg(id ORDER BY document->>'TriggeredBy' = 'queued-allocs', create_index),
           json_agg(json_build_object('TriggeredBy', document->'TriggeredBy',
                                      'NodeID', document->'NodeID'))
      INTO claimed, triggers
      FROM state.evals AS e
     WHERE namespace = job.namespace AND job_id = job.id AND (state.is_due(e) OR status = 'blocked');

    placement_input := json_build_object(
        'EvalID', claimed[1], 'Now', state.now_ns(), 'Triggers', triggers, 'Job', job.document,
        'Allocs', state.allocs_to_plan(job), 'Nodes', state.nodes_to_plan(),
        'OldJobs', (SELECT json_object_agg(id, document) FROM state.job_copies
                     WHERE id IN (SELECT job_copy FROM state.allocs
                                   WHERE namespace = job.namespace AND job_id = job.id
                                     AND state.is_own(allocs) AND NOT state.has_finished(client_status)
                                     AND job_version <> (job.document->'Version')::bigint)));
END $$;
COMMENT ON FUNCTION api.eval_claim IS
    'The due evaluations of one job, and the input of src/model/placement/input.h; NULL if there '
    'are none. The same transaction must go on to api.eval_apply.';

CREATE FUNCTION state.store_plan(job state.jobs, plan jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    stamp jsonb := jsonb_build_object('AllocModifyIndex', state.write_index());
    version bigint := job.document->'Version';
    left_behind bigint[] := ARRAY(SELECT job_copy FROM state.allocs WHERE id IN (
                                SELECT jsonb_array_elements_text(plan->'Refreshed')::uuid));
    copy bigint;
BEGIN
    IF plan->'Placed' <> '[]' OR plan->'Refreshed' <> '[]' THEN
        copy := state.job_copy(job.document);
    END IF;

    UPDATE state.allocs AS a SET document = a.document || change.value || stamp
      FROM jsonb_each(plan->'Changes') AS change
     WHERE a.id = change.key::uuid;
    UPDATE state.allocs AS a SET document = a.document || stamp, job_copy = copy, job_version = version
      FROM jsonb_array_elements_text(plan->'Refreshed') AS refreshed
     WHERE a.id = refreshed::uuid;
    INSERT INTO state.allocs (job_copy, job_type, job_version, cpu, memory_mb, ports, document)
    SELECT copy, job.type, version, "CPU", "MemoryMB", "Ports", "Document" || stamp
      FROM jsonb_to_recordset(plan->'Placed')
           AS ("Document" jsonb, "CPU" bigint, "MemoryMB" bigint, "Ports" integer[]);
    IF plan @? '$.Placed[*].Document.PreviousAllocation' THEN
        PERFORM state.open_handovers(job.document, plan->'Placed');
    END IF;
    IF left_behind <> '{}' THEN
        PERFORM state.drop_unused_copies(left_behind);
    END IF;
END $$;

CREATE FUNCTION api.eval_apply(claimed uuid[], plan jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    job state.jobs := (SELECT j FROM state.jobs AS j JOIN state.evals AS e
                           ON j.namespace = e.namespace AND j.id = e.job_id WHERE e.id = claimed[1]);
    outcome jsonb := jsonb_build_object('QueuedAllocations', plan->'Queued',
                                        'SnapshotIndex', state.write_index());
    blocked uuid;
BEGIN
    PERFORM state.store_plan(job, plan);
    PERFORM state.request_eval(job.document, 'alloc-failure', followup || jsonb_build_object(
                'PreviousEval', claimed[1], 'StatusDescription', 'created for delayed rescheduling'))
       FROM jsonb_array_elements(plan->'Followups') AS followup;

    IF plan->'Unfinished' = 'true' THEN
        UPDATE state.evals SET document = document WHERE id = ANY (claimed);
        RETURN;
    END IF;

    -- A job has one blocked evaluation, for as long as something is left to place.
    IF plan->'Failed' <> '{}' THEN
        outcome := outcome || jsonb_build_object('FailedTGAllocs', plan->'Failed');
        blocked := (SELECT id FROM state.evals
                     WHERE id = ANY (claimed) AND document->>'TriggeredBy' = 'queued-allocs' LIMIT 1);
        blocked := coalesce(blocked, state.request_eval(job.document, 'queued-allocs',
            jsonb_build_object('PreviousEval', claimed[1],
                               'StatusDescription', 'created to place remaining allocations')));
        UPDATE state.evals SET document = document || outcome || '{"Status": "blocked"}'
         WHERE id = blocked;
        outcome := outcome || jsonb_build_object('BlockedEval', blocked);
    END IF;

    UPDATE state.evals
       SET document = document - '{FailedTGAllocs, StatusDescription}'::text[] || outcome
                      || '{"Status": "complete"}'
     WHERE id = ANY (claimed) AND id IS DISTINCT FROM blocked;
END $$;

CREATE FUNCTION api.eval_fail(claimed uuid[], cause text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE state.evals
       SET document = document || jsonb_build_object('Status', 'failed', 'StatusDescription', cause)
     WHERE id = ANY (claimed) AND status IN ('pending', 'blocked');
END $$;
COMMENT ON FUNCTION api.eval_fail IS 'For a plan that cannot be stored: it must not stop the others.';

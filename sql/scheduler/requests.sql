-- What asks for an evaluation, besides a caller: an allocation that ends or becomes healthy, and a
-- node that becomes ready. Each statement makes at most one for a job.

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

CREATE FUNCTION state.job_head(j state.jobs) RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object('Namespace', j.namespace, 'ID', j.id, 'Type', j.type,
                          'Priority', j.document->'Priority', 'ModifyIndex', j.modify_index);
COMMENT ON FUNCTION state.job_head IS 'As much of a job as state.new_eval reads.';

CREATE FUNCTION state.request_evals(namespaces text[], job_ids text[], triggered_by text,
                                    members jsonb DEFAULT '{}')
RETURNS void LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    node_index bigint := members->>'NodeModifyIndex';
    evals jsonb[];
BEGIN
    PERFORM state.write_index();

    -- The lock keeps the evaluation that is there from being claimed before this write is visible.
    evals := ARRAY(
        SELECT state.new_eval(job, triggered_by, members)
          FROM (SELECT DISTINCT * FROM unnest(namespaces, job_ids)) AS asked (namespace, job_id),
               LATERAL (SELECT state.job_head(j) FROM state.jobs AS j
                         WHERE (j.namespace, j.id) = (asked.namespace, asked.job_id) AND NOT j.stopped
                        OFFSET 0) AS head (job)
         WHERE (SELECT q.is_asked AND (node_index IS NULL OR q.asked_node_index <= node_index)
                  FROM state.eval_queue AS q
                 WHERE (q.job_namespace, q.job_id) = (asked.namespace, asked.job_id)
                   FOR NO KEY UPDATE) IS NOT TRUE);
    IF evals <> '{}' THEN
        INSERT INTO state.evals (document) SELECT unnest(evals);
    END IF;
END $$;
COMMENT ON FUNCTION state.request_evals IS
    'Makes a pending evaluation of each of these jobs that is not stopped, unless it has one that '
    'is due and not yet claimed. The two arrays go together, and may repeat a job.';

-- The old and the new rows are paired by grouping. A join would keep the plan that was made for the
-- session's first statement, which is quadratic if that had one row.
CREATE FUNCTION state.ask_after_alloc_updates() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    asked record;
BEGIN
    IF NOT EXISTS (SELECT FROM new_rows AS a
                    WHERE state.is_own(a)
                      AND (state.has_finished(client_status) OR document ? 'DeploymentStatus')) THEN
        RETURN NULL;
    END IF;

    FOR asked IN
        WITH states AS (
            SELECT id, namespace, job_id, create_index, NULL AS outcome,
                   desired_status = 'run' AS was_wanted,
                   document#>'{DeploymentStatus,Healthy}' = 'true' AS was_healthy
              FROM old_rows AS a WHERE state.is_own(a) AND NOT state.has_finished(client_status)
            UNION ALL
            SELECT id, namespace, job_id, create_index,
                   CASE WHEN client_status = 'lost' THEN 'node-update'
                        WHEN client_status = 'complete' AND job_type = 'batch' THEN NULL
                        WHEN state.has_finished(client_status) THEN 'alloc-failure'
                        WHEN document#>'{DeploymentStatus,Healthy}' = 'true' THEN 'rolling-update' END,
                   NULL, NULL
              FROM new_rows
        ), changes AS (
            SELECT namespace, job_id, create_index, max(outcome) AS cause
              FROM states GROUP BY id, namespace, job_id, create_index
            HAVING bool_or(was_wanted)
                   AND (max(outcome) <> 'rolling-update'
                        OR max(outcome) IS NOT NULL AND bool_or(was_healthy) IS NOT TRUE)
        )
        SELECT cause, array_agg(namespace) AS namespaces, array_agg(job_id) AS job_ids
          FROM (SELECT cause, namespace, job_id, max(create_index) AS create_index
                  FROM changes GROUP BY 1, 2, 3) AS j
         WHERE CASE cause WHEN 'rolling-update'
                          THEN (SELECT is_rolling FROM state.eval_queue AS q
                                 WHERE (q.job_namespace, q.job_id) = (j.namespace, j.job_id))
                          ELSE state.job_create_index(namespace, job_id) <= create_index END
         GROUP BY cause ORDER BY cause
    LOOP
        PERFORM state.request_evals(asked.namespaces, asked.job_ids, asked.cause);
    END LOOP;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION state.ask_after_alloc_updates IS
    'An allocation that ends may need replacing; one that is healthy lets a rolling update go on.';

CREATE FUNCTION state.ask_after_alloc_deletes() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM state.request_evals(array_agg(namespace), array_agg(job_id), 'alloc-failure')
       FROM old_rows AS a
      WHERE state.is_own(a) AND NOT state.has_finished(client_status) AND desired_status = 'run'
     HAVING count(*) > 0;
    RETURN NULL;
END $$;

CREATE TRIGGER schedule_on_update AFTER UPDATE ON state.allocs
    REFERENCING NEW TABLE AS new_rows OLD TABLE AS old_rows
    EXECUTE FUNCTION state.ask_after_alloc_updates();
CREATE TRIGGER schedule_on_delete AFTER DELETE ON state.allocs
    REFERENCING OLD TABLE AS old_rows EXECUTE FUNCTION state.ask_after_alloc_deletes();

CREATE FUNCTION state.ask_system_jobs(INOUT round state.system_rounds) LANGUAGE plpgsql AS $$
DECLARE
    -- Fewer than a step's rows, since each job's priority is read from its document.
    page CONSTANT integer := 50;
    namespaces text[];
    job_ids text[];
BEGIN
    SELECT array_agg(namespace), array_agg(id) INTO namespaces, job_ids
      FROM (SELECT namespace, id FROM state.jobs
             WHERE type = 'system' AND NOT stopped
               AND (namespace, id) > (round.after_namespace, round.after_job)
             ORDER BY namespace, id LIMIT page) AS jobs;
    IF job_ids IS NOT NULL THEN
        PERFORM state.request_evals(namespaces, job_ids, 'node-update', jsonb_build_object(
                    'NodeID', round.node_id, 'NodeModifyIndex', round.node_index));
    END IF;
    round.after_namespace := namespaces[page];
    round.after_job := job_ids[page];
END $$;
COMMENT ON FUNCTION state.ask_system_jobs IS
    'Takes a round over the next few system jobs. Its `after_job` is NULL once it has had them all.';

CREATE FUNCTION state.ask_after_node_writes() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    round state.system_rounds;
BEGIN
    SELECT false, id, modify_index, '', '' INTO round
      FROM new_rows WHERE status = 'ready' ORDER BY modify_index LIMIT 1;
    IF FOUND THEN
        round := state.ask_system_jobs(round);
    END IF;
    IF round.after_job IS NOT NULL THEN
        INSERT INTO state.system_rounds AS r SELECT round.*
            ON CONFLICT (has_begun) DO UPDATE
           SET after_namespace = excluded.after_namespace, after_job = excluded.after_job
         WHERE (excluded.after_namespace, excluded.after_job) < (r.after_namespace, r.after_job);
    END IF;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION state.ask_after_node_writes IS
    'A ready node is offered to every system job: to the first few at once, to the rest in steps.';

CREATE TRIGGER schedule_on_insert AFTER INSERT ON state.nodes
    REFERENCING NEW TABLE AS new_rows EXECUTE FUNCTION state.ask_after_node_writes();
CREATE TRIGGER schedule_on_update AFTER UPDATE ON state.nodes
    REFERENCING NEW TABLE AS new_rows EXECUTE FUNCTION state.ask_after_node_writes();

CREATE FUNCTION state.continue_system_round() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    round state.system_rounds;
BEGIN
    PERFORM state.begin_step();
    DELETE FROM state.system_rounds
     WHERE has_begun = (SELECT bool_or(has_begun) FROM state.system_rounds) RETURNING * INTO round;
    IF FOUND THEN
        round := state.ask_system_jobs(round);
    END IF;
    IF round.after_job IS NOT NULL THEN
        round.has_begun := true;
        INSERT INTO state.system_rounds SELECT round.*;
    END IF;
END $$;

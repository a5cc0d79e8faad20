-- Applying a plan, a step at a time, and answering its evaluations.
--
-- A plan is a list of actions (src/model/placement/step.h). Each changes one allocation, or places
-- one, or does both for a replacement. A step checks each action against what is so now, and leaves
-- out those that no longer hold. The worker then plans again.

CREATE TYPE api.plan_action AS (
    -- The allocation that the action rests on, if any.
    "AllocID" uuid, "Standing" bigint,
    "Changes" jsonb,     -- members to set in it
    "Transition" jsonb,  -- members to set in its DesiredTransition
    "OldCopy" bigint,    -- if given, it moves from this copy of the job to the current version
    "FollowupAt" text,   -- when the evaluation that Changes names as FollowupEvalID is due

    -- The new allocation, if any.
    "NodeID" text, "NodeIndex" bigint, "CPU" bigint, "MemoryMB" bigint, "Ports" integer[],
    "Document" jsonb, "Details" jsonb, "KeepsData" boolean,
    -- What it takes over from the allocation that it replaces, and the ports that must be free.
    "SharedCPU" bigint, "SharedMemoryMB" bigint, "FreePorts" integer[]
);

CREATE FUNCTION state.actions_that_hold(actions api.plan_action[]) RETURNS api.plan_action[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT actions[place]
          FROM (SELECT ordinality AS place, "AllocID", "Standing", "NodeID", "NodeIndex", "FreePorts",
                       sum("CPU") OVER earlier - "SharedCPU" AS needs_cpu,
                       sum("MemoryMB") OVER earlier - "SharedMemoryMB" AS needs_memory_mb
                  FROM unnest(actions) WITH ORDINALITY
                WINDOW earlier AS (PARTITION BY "NodeID" COLLATE "C" ORDER BY ordinality)) AS act
         WHERE ("AllocID" IS NULL
                OR "Standing" = (SELECT state.standing(document, client_status) FROM state.allocs
                                  WHERE id = "AllocID"))
           AND ("NodeID" IS NULL
                OR (SELECT is_ready AND node_index = "NodeIndex" AND cpu - used_cpu >= needs_cpu
                           AND memory_mb - used_memory_mb >= needs_memory_mb
                           AND ("FreePorts" = '{}' OR NOT used_ports && "FreePorts")
                      FROM state.node_room WHERE node_id = "NodeID" COLLATE "C")
                   AND (SELECT expires_at < clock_timestamp() FROM state.heartbeats
                         WHERE node_id = "NodeID"::uuid) IS NOT TRUE)
         ORDER BY place);
END $$;
COMMENT ON FUNCTION state.actions_that_hold IS
    'Those whose allocation is as it was, and whose node is as it was, is heard from, and has room.';

CREATE FUNCTION state.change_allocs(actions api.plan_action[], stamps jsonb, copy bigint,
                                    version bigint)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE state.allocs AS a
       SET modify_index = (stamps->'ModifyIndex')::bigint,
           document = a.document || (
               coalesce("Changes", '{}') || stamps
               || CASE WHEN "Transition" IS NULL THEN '{}' ELSE jsonb_build_object(
                      'DesiredTransition',
                      state.transition(a.document->'DesiredTransition') || "Transition") END),
           job_copy = CASE WHEN "OldCopy" IS NULL THEN a.job_copy ELSE copy END,
           job_version = CASE WHEN "OldCopy" IS NULL THEN a.job_version ELSE version END
      FROM unnest(actions)
     WHERE a.id = "AllocID" AND num_nonnulls("Changes", "Transition", "OldCopy") > 0;
END $$;

CREATE FUNCTION state.request_followups(entry state.eval_queue, actions api.plan_action[],
                                        previous uuid)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO state.evals (document)
    SELECT state.new_eval(
               (SELECT state.job_head(j) FROM state.jobs AS j
                 WHERE (namespace, id) = (entry.job_namespace, entry.job_id)),
               'alloc-failure', jsonb_build_object(
                   'ID', followup, 'WaitUntil', due, 'PreviousEval', previous,
                   'StatusDescription', 'created for delayed rescheduling'))
      FROM (SELECT DISTINCT ("Changes"->>'FollowupEvalID')::uuid, "FollowupAt" FROM unnest(actions)
             WHERE "FollowupAt" IS NOT NULL) AS f (followup, due)
     WHERE NOT EXISTS (SELECT FROM state.evals WHERE id = followup OFFSET 0);
END $$;

CREATE FUNCTION state.store_actions(entry state.eval_queue, step jsonb, actions api.plan_action[],
                                    OUT copy bigint)
LANGUAGE plpgsql AS $$
DECLARE
    index bigint := state.write_index();
    moment bigint := state.now_ns();
    stamps jsonb := jsonb_build_object('AllocModifyIndex', index, 'ModifyIndex', index,
                                       'ModifyTime', moment);
    version bigint := step->'JobVersion';
    has record;
BEGIN
    SELECT bool_or(num_nonnulls("Changes", "Transition", "OldCopy") > 0) AS changes,
           bool_or("NodeID" IS NOT NULL) AS placements, bool_or("FollowupAt" IS NOT NULL) AS followups,
           array_agg(DISTINCT "OldCopy") FILTER (WHERE "OldCopy" IS NOT NULL) AS old_copies,
           jsonb_agg(jsonb_build_object('Document', "Document")) FILTER (WHERE "KeepsData") AS heirs
      INTO has FROM unnest(actions);

    copy := (SELECT id FROM state.job_copies WHERE id = (step->'JobCopy')::bigint);
    IF copy IS NULL AND (has.placements OR has.old_copies IS NOT NULL) THEN
        copy := state.job_copy((SELECT document FROM state.jobs
                                 WHERE (namespace, id) = (entry.job_namespace, entry.job_id)));
    END IF;

    IF has.changes THEN
        PERFORM state.change_allocs(actions, stamps, copy, version);
    END IF;
    IF has.placements THEN
        stamps := stamps || jsonb_build_object('CreateIndex', index, 'CreateTime', moment);
        INSERT INTO state.allocs (modify_index, job_copy, job_type, job_version, cpu, memory_mb, ports,
                                  document, details)
        SELECT index, copy, step->>'JobType', version, "CPU", "MemoryMB", "Ports",
               "Document" || stamps, "Details"
          FROM unnest(actions) WHERE "NodeID" IS NOT NULL;
    END IF;
    IF has.heirs IS NOT NULL THEN
        PERFORM state.open_handovers(document, has.heirs) FROM state.jobs
          WHERE (namespace, id) = (entry.job_namespace, entry.job_id);
    END IF;
    IF has.followups THEN
        PERFORM state.request_followups(entry, actions, (step->>'EvalID')::uuid);
    END IF;
    IF has.old_copies IS NOT NULL THEN
        PERFORM state.drop_unused_copies(has.old_copies);
    END IF;
END $$;

CREATE FUNCTION state.answer_evals(entry state.eval_queue, answered uuid[], outcome jsonb,
                                   OUT blocked uuid)
LANGUAGE plpgsql AS $$
DECLARE
    members jsonb := jsonb_build_object('QueuedAllocations', outcome->'Queued',
                                        'SnapshotIndex', entry.lease_index);
BEGIN
    -- A job has one blocked evaluation, for as long as something is left to place.
    IF outcome->'Failed' <> '{}' THEN
        members := members || jsonb_build_object('FailedTGAllocs', outcome->'Failed');
        blocked := state.block_job(entry, answered[1], members);
        members := members || jsonb_build_object('BlockedEval', blocked);
    ELSE
        answered := answered || ARRAY(
            SELECT id FROM state.evals
             WHERE (namespace, job_id) = (entry.job_namespace, entry.job_id) AND status = 'blocked'
             LIMIT state.step_rows());
    END IF;

    UPDATE state.evals
       SET document = document - '{FailedTGAllocs, StatusDescription}'::text[] || members
                      || '{"Status": "complete"}'
     WHERE id = ANY (answered) AND (status IN ('pending', 'blocked')) IS TRUE;
END $$;

CREATE FUNCTION state.close_plan(entry state.eval_queue, blocked uuid, outcome jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    -- Room does not help a job that is held up by something else, such as distinct_hosts. So one
    -- that is woken in vain waits longer each time.
    entry.misses := CASE WHEN outcome->'IsEmpty' = 'true' THEN entry.misses + 1 ELSE 0 END;
    entry.wakes_at := now() + interval '8 ms' * (2 ^ least(entry.misses, 8) - 1);
    entry.is_rolling := outcome->'IsRolling';
    entry.failures := 0;
    PERFORM state.want_room(entry, blocked, outcome->'Wants');

    -- No write tells when a silent node is heard from again.
    PERFORM state.leave_queue(entry, CASE WHEN outcome->'AwaitsHeartbeat' = 'true'
                                          THEN now() + interval '500 ms' END);
END $$;

CREATE FUNCTION api.plan_apply(in_namespace text, job text, lease uuid, step jsonb, answered uuid[],
                               outcome jsonb, is_last boolean,
                               OUT is_current boolean, OUT rejected integer, OUT job_copy bigint)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    actions api.plan_action[] := ARRAY(SELECT a FROM jsonb_populate_recordset(
                                           NULL::api.plan_action, step->'Actions') AS a);
    accepted api.plan_action[] := '{}';
    entry state.eval_queue;
    blocked uuid;
    writes boolean := cardinality(actions) > 0 OR answered <> '{}';
BEGIN
    step := step - 'Actions';

    -- A blocked job that still does not fit, for the same reasons, needs no counter.
    IF NOT writes THEN
        SELECT id, (document->'FailedTGAllocs', document->'QueuedAllocations')
                   IS DISTINCT FROM (outcome->'Failed', outcome->'Queued')
          INTO blocked, writes
          FROM state.evals WHERE (namespace, job_id) = (in_namespace, job) AND status = 'blocked';
    END IF;
    IF writes THEN
        PERFORM state.begin_step();
    ELSE
        SET LOCAL synchronous_commit = off;
    END IF;

    entry := state.hold_lease(in_namespace, job, lease);
    is_current := entry.lease IS NOT NULL;
    IF NOT is_current THEN
        RETURN;
    END IF;

    IF cardinality(actions) > 0 THEN
        accepted := state.actions_that_hold(actions);
    END IF;
    rejected := cardinality(actions) - cardinality(accepted);
    IF cardinality(accepted) > 0 THEN
        job_copy := state.store_actions(entry, step, accepted);
    END IF;

    IF outcome IS NOT NULL AND rejected = 0 AND writes THEN
        blocked := state.answer_evals(entry, answered, outcome);
    END IF;
    IF is_last AND rejected = 0 THEN
        PERFORM state.close_plan(entry, blocked, outcome);
    ELSE
        PERFORM state.renew_lease(entry, cardinality(accepted) > 0);
    END IF;
END $$;
COMMENT ON FUNCTION api.plan_apply IS
    'One step of a plan. It applies the actions of `step`, which may be NULL. If none is rejected '
    'and there is an `outcome`, it completes the evaluations in `answered`, and with `is_last` ends '
    'the lease. Unless `is_current`, the plan is out of date and nothing was done.';

-- Stopping and purging a job, in steps (sql/core/steps.sql).
--
-- The scheduler stops the allocations of a job that is merely stopped. The rest is done here:
--
--   * Evaluations are canceled: all the open ones of a purged job, the delayed ones of a stopped job.
--   * With no_shutdown_delay, and in a purge, each allocation is told to stop.
--   * A purged job's allocations are deleted. One that has not finished keeps its room and ports
--     until its node reports its end, or is lost; state.count_allocs then queues it for deletion.
--
-- The request does a small first step itself. If more is left, that is a row in state.job_stops, and
-- the scheduler leaves the job alone until the row is gone.

CREATE FUNCTION state.task_bytes(a state.allocs) RETURNS bigint LANGUAGE sql STABLE
RETURN coalesce(octet_length(a.task_states), 0);
COMMENT ON FUNCTION state.task_bytes IS
    'The size of the part of an allocation that grows with its tasks. It reads no TOAST.';

CREATE FUNCTION state.cancel_some_evals(INOUT stop state.job_stops, most_rows integer)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    eval record;
    doomed uuid[];
    seen integer := 0;
BEGIN
    FOR eval IN SELECT id, create_index, wait_until FROM state.evals
                 WHERE namespace = stop.namespace AND job_id = stop.job_id
                   AND status IN ('pending', 'blocked')
                   AND create_index BETWEEN stop.passed_eval_index AND stop.stop_index - 1
                   AND (create_index > stop.passed_eval_index OR id > stop.passed_eval_id)
                 ORDER BY create_index, id LIMIT most_rows
    LOOP
        seen := seen + 1;
        stop.passed_eval_index := eval.create_index;
        stop.passed_eval_id := eval.id;
        IF stop.is_purge OR eval.wait_until > now() THEN
            doomed := doomed || eval.id;
        END IF;
    END LOOP;
    stop.has_evals_left := seen = most_rows;
    IF doomed IS NOT NULL THEN
        PERFORM state.begin_step();
        UPDATE state.evals SET document = document || '{"Status": "canceled"}'
         WHERE id = ANY (doomed) AND (status IN ('pending', 'blocked')) IS TRUE;
    END IF;
END $$;

CREATE FUNCTION state.tell_to_stop(ids uuid[], no_shutdown_delay boolean) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    index bigint := state.write_index();
BEGIN
    UPDATE state.allocs
       SET document = document || (
               CASE WHEN desired_status = 'run'
                    THEN '{"DesiredStatus": "stop",
                           "DesiredDescription": "alloc not needed due to job update"}'::jsonb
                    ELSE '{}' END
               || CASE WHEN no_shutdown_delay
                       THEN state.transition_members(document, '{"NoShutdownDelay": true}', index)
                       ELSE jsonb_build_object('AllocModifyIndex', index) END)
     WHERE id = ANY (ids) AND NOT state.has_finished(client_status)
       AND (desired_status = 'run'
            OR no_shutdown_delay AND NOT document @> '{"DesiredTransition": {"NoShutdownDelay": true}}');
END $$;

CREATE FUNCTION state.stop_some_allocs(INOUT stop state.job_stops, most_rows integer)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    alloc record;
    ids uuid[];
    seen integer := 0;
    bytes bigint := 0;
BEGIN
    -- The limit counts those of the same id in other namespaces too, since the index has them.
    FOR alloc IN SELECT id, create_index, state.task_bytes(a) AS bytes,
                        namespace = stop.namespace AND state.is_own(a)
                        AND (stop.is_purge OR NOT state.has_finished(client_status)) AS is_wanted
                   FROM state.allocs AS a
                  WHERE job_id = stop.job_id AND (create_index, id) > (stop.passed_index, stop.passed_id)
                    AND create_index < stop.stop_index
                  ORDER BY create_index, id LIMIT most_rows
    LOOP
        seen := seen + 1;
        stop.passed_index := alloc.create_index;
        stop.passed_id := alloc.id;
        CONTINUE WHEN NOT alloc.is_wanted;
        ids := ids || alloc.id;
        bytes := bytes + alloc.bytes;
        EXIT WHEN bytes >= state.step_bytes();
    END LOOP;
    stop.has_allocs_left := seen = most_rows OR bytes >= state.step_bytes();
    IF ids IS NULL THEN
        RETURN;
    END IF;

    PERFORM state.begin_step();
    IF stop.is_purge THEN
        PERFORM state.forget_allocs(ids);
    ELSIF NOT EXISTS (SELECT FROM state.job_states WHERE namespace = stop.namespace
                         AND job_id = stop.job_id AND stopped) THEN
        -- It has been run again, and keeps what is left; or purged, which is a stop of its own.
        stop.has_allocs_left := false;
        RETURN;
    END IF;
    PERFORM state.tell_to_stop(ids, stop.no_shutdown_delay);
END $$;

CREATE FUNCTION state.finish_stop(stop state.job_stops) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF stop.is_purge AND stop.eval_id IS NOT NULL THEN
        UPDATE state.evals
           SET document = document || jsonb_build_object('Status', 'complete',
                                                         'SnapshotIndex', stop.stop_index)
         WHERE id = stop.eval_id AND status = 'pending';
    END IF;
END $$;
COMMENT ON FUNCTION state.finish_stop IS
    'Completes a purge''s evaluation, which has no job for the scheduler to plan.';

CREATE FUNCTION state.start_stop(in_namespace text, job text, job_create_index bigint, is_purge boolean,
                                 no_shutdown_delay boolean, eval uuid)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    first_rows CONSTANT integer := 20;
    no_id CONSTANT uuid := '00000000-0000-0000-0000-000000000000';
    stop state.job_stops := (
        NULL, in_namespace, job, state.write_index(), is_purge, no_shutdown_delay, eval, true,
        is_purge OR no_shutdown_delay, job_create_index, no_id, 0, no_id, state.now_ns());
BEGIN
    stop := state.cancel_some_evals(stop, first_rows);
    IF stop.has_allocs_left THEN
        stop := state.stop_some_allocs(stop, first_rows);
    END IF;
    IF stop.has_evals_left OR stop.has_allocs_left THEN
        stop.id := nextval(pg_get_serial_sequence('state.job_stops', 'id'));
        INSERT INTO state.job_stops OVERRIDING SYSTEM VALUE SELECT stop.*;
    ELSE
        PERFORM state.finish_stop(stop);
    END IF;
END $$;
COMMENT ON FUNCTION state.start_stop IS
    'For a job that this transaction has stopped or deleted. `eval` may be NULL.';

CREATE FUNCTION state.is_being_stopped(in_namespace text, job text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM state.job_stops WHERE (namespace, job_id) = (in_namespace, job));
END $$;

CREATE FUNCTION state.is_being_archived(namespace text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM state.deleted_namespaces WHERE name = namespace AND is_moving);
END $$;
COMMENT ON FUNCTION state.is_being_archived IS
    'Whether some of a job''s records may be in an archive while others are not.';

CREATE FUNCTION state.advance_a_stop() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    stop state.job_stops;
BEGIN
    SELECT * INTO stop FROM state.job_stops WHERE NOT state.is_being_archived(namespace)
     ORDER BY turn LIMIT 1;
    IF NOT FOUND THEN
        RETURN false;
    ELSIF stop.has_allocs_left THEN
        stop := state.stop_some_allocs(stop, state.step_rows());
    ELSE
        stop := state.cancel_some_evals(stop, state.step_rows());
    END IF;

    IF stop.has_allocs_left OR stop.has_evals_left THEN
        UPDATE state.job_stops
           SET (has_allocs_left, passed_index, passed_id, has_evals_left, passed_eval_index,
                passed_eval_id, turn)
               = (stop.has_allocs_left, stop.passed_index, stop.passed_id, stop.has_evals_left,
                  stop.passed_eval_index, stop.passed_eval_id, state.now_ns())
         WHERE id = stop.id;
    ELSE
        PERFORM state.begin_step();
        PERFORM state.finish_stop(stop);
        DELETE FROM state.job_stops WHERE id = stop.id;
        PERFORM state.take_up_again(stop.namespace, stop.job_id);
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION state.advance_a_stop IS
    'Takes a step of the stop that has waited longest, so that a large one holds up no other. '
    'False if there is none.';

CREATE FUNCTION state.forget_purged_allocs() RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    passed bigint := state.mark('purged allocs');
    reached bigint;
    ids uuid[];
BEGIN
    SELECT array_agg(alloc_id), max(id) INTO ids, reached
      FROM (SELECT id, alloc_id, sum(bytes) OVER (ORDER BY id) - bytes AS bytes_before
              FROM (SELECT id, alloc_id, coalesce((SELECT state.task_bytes(a) FROM state.allocs AS a
                                                    WHERE a.id = p.alloc_id), 0) AS bytes
                      FROM state.purged_allocs AS p
                     WHERE id > passed ORDER BY id LIMIT state.step_rows()) AS next) AS sized
     WHERE bytes_before < state.step_bytes();
    IF ids IS NULL THEN
        RETURN false;
    END IF;
    PERFORM state.begin_step();
    PERFORM state.forget_allocs(ids);
    DELETE FROM state.purged_allocs WHERE id > passed AND id <= reached;
    PERFORM state.set_mark('purged allocs', reached);
    RETURN true;
END $$;
COMMENT ON FUNCTION state.forget_purged_allocs IS
    'Deletes a step''s worth of the queue, whose ids follow the order of commits. False if it is empty.';

CREATE FUNCTION api.job_stops_advance(waits boolean, OUT more boolean) LANGUAGE plpgsql AS $$
BEGIN
    -- Stopping goes before forgetting, since only it frees room.
    more := state.lock_pass('state.job_stops', waits);
    IF more THEN
        more := state.advance_a_stop();
        IF NOT more THEN
            more := state.forget_purged_allocs();
        END IF;
    END IF;
    PERFORM state.commit_upkeep_locally();
END $$;
COMMENT ON FUNCTION api.job_stops_advance IS
    'Takes one step. Call again while `more`. For `waits`, see state.lock_pass.';

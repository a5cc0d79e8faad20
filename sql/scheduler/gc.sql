-- Garbage collection: deleting finished nodes, jobs, allocations and evaluations from the live
-- tables, in steps. Of allocations, only allocd's own are collected (sql/core/origin.sql).
--
-- A round passes over each table in the order in which its records finished, and keeps a mark
-- (sql/core/marks.sql) that then follows the cutoff. So it reads a record once, when that comes of
-- age. One that must stay for now is left behind the mark. It goes with its job, or an evaluation with
-- the last allocation that it placed, or else in the next round, which begins an hour later.
--
-- Each step looks for its work without the counter, and checks it again once it has the counter.

CREATE FUNCTION state.may_collect(e state.evals) RETURNS boolean LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    RETURN e.status NOT IN ('pending', 'blocked')
           AND NOT EXISTS (SELECT FROM state.allocs WHERE eval_id = e.id::text);
END $$;

-- The latest allocation of a job's slot is kept, since it tells the scheduler that the slot is done
-- or has failed for good.
CREATE FUNCTION state.may_collect(a state.allocs) RETURNS boolean LANGUAGE plpgsql STABLE
SET enable_seqscan = off AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM state.job_states
                    WHERE namespace = a.namespace AND job_id = a.job_id
                      AND create_index <= a.create_index) THEN
        RETURN NOT state.is_being_archived(a.namespace);
    ELSIF NOT a.document ? 'NextAllocation'
          AND (a.desired_status = 'run' OR state.has_open_evals(a.namespace, a.job_id)) THEN
        RETURN false;
    END IF;
    RETURN NOT state.files_are_needed(a) AND NOT state.may_come_back(a.id);
END $$;
COMMENT ON FUNCTION state.may_collect(state.allocs) IS 'For an allocation of allocd''s own that has finished.';

CREATE FUNCTION state.forget_allocs(ids uuid[]) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    passed bigint := state.mark('collected evals');
    eval_ids uuid[];
BEGIN
    -- Even a DELETE of nothing runs the table's triggers.
    ids := ARRAY(SELECT id FROM state.allocs
                  WHERE id = ANY (ids) AND state.has_finished(client_status) IS TRUE);
    IF ids = '{}' THEN
        RETURN;
    END IF;
    WITH gone AS (DELETE FROM state.allocs WHERE id = ANY (ids) RETURNING eval_id)
    SELECT array_agg(DISTINCT nullif(eval_id, '')::uuid) INTO eval_ids FROM gone;
    eval_ids := ARRAY(SELECT id FROM state.evals AS e
                    WHERE id = ANY (eval_ids) AND modify_time + 0 < passed AND state.may_collect(e));
    IF eval_ids <> '{}' THEN
        DELETE FROM state.evals WHERE id = ANY (eval_ids);
    END IF;
END $$;
COMMENT ON FUNCTION state.forget_allocs IS
    'Deletes those of the allocations that have finished, and the evaluations that collection kept '
    'only for them.';

-- Each of the functions below takes a step, and is false if nothing is left before the cutoff.

CREATE FUNCTION state.collect_nodes(cutoff bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    ids uuid[] := ARRAY(SELECT id FROM state.nodes
                         WHERE status = 'down'
                           AND (document->'StatusUpdatedAt')::bigint <= cutoff / 1000000000
                           AND id NOT IN (SELECT node_id FROM state.unsettled_nodes WHERE is_returning)
                         LIMIT state.step_rows() / 4);
BEGIN
    IF ids <> '{}' THEN
        PERFORM state.begin_step();
        DELETE FROM state.nodes WHERE id = ANY (ids) AND status = 'down';
    END IF;
    RETURN ids <> '{}';
END $$;

CREATE FUNCTION state.allocs_of_small_job(s state.job_states, OUT ids uuid[], OUT bytes bigint)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    IF s.stored <= state.step_rows() THEN
        SELECT array_agg(id), sum(size) INTO ids, bytes
          FROM (SELECT id, state.task_bytes(a) AS size FROM state.allocs AS a
                 WHERE job_id = s.job_id AND create_index >= s.create_index
                   AND namespace || '' = s.namespace AND state.is_own(a)
                 ORDER BY create_index LIMIT s.stored) AS found
        HAVING sum(size) <= state.step_bytes();
    END IF;
END $$;
COMMENT ON FUNCTION state.allocs_of_small_job IS 'NULL if a job has none, or more than a step may delete.';

-- Small jobs go many to a step, with their allocations. A large one goes as if it were purged.
CREATE FUNCTION state.collect_jobs(cutoff bigint) RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    passed bigint := state.mark('collected jobs');
    job state.job_states;
    its record;
    chosen state.job_states[];
    alloc_ids uuid[] := '{}';
    bytes bigint := 0;
    is_large boolean;
BEGIN
    FOR job IN SELECT * FROM state.job_states WHERE idle_since >= passed AND idle_since < cutoff
                ORDER BY idle_since LIMIT state.step_rows() / 2
    LOOP
        its := state.allocs_of_small_job(job);
        is_large := job.stored > 0 AND its.ids IS NULL;
        IF chosen IS NOT NULL AND (is_large OR cardinality(alloc_ids) + job.stored > state.step_rows()) THEN
            is_large := false;
            EXIT;
        END IF;
        chosen := chosen || job;
        alloc_ids := alloc_ids || its.ids;
        bytes := bytes + coalesce(its.bytes, 0) + state.job_bytes(job.namespace, job.job_id);
        EXIT WHEN is_large OR bytes >= state.step_bytes();
    END LOOP;
    IF chosen IS NULL THEN
        RETURN false;
    END IF;

    PERFORM state.begin_step();
    IF EXISTS (SELECT FROM unnest(chosen) AS seen
                WHERE summary_index IS DISTINCT FROM (
                          SELECT summary_index FROM state.job_states
                           WHERE (namespace, job_id) = (seen.namespace, seen.job_id))) THEN
        RETURN true;
    END IF;
    DELETE FROM state.jobs
     WHERE ctid = ANY (ARRAY(SELECT (SELECT j.ctid FROM state.jobs AS j
                                      WHERE (j.namespace, j.id) = (seen.namespace, seen.job_id))
                               FROM unnest(chosen) AS seen));
    job := chosen[cardinality(chosen)];
    IF is_large THEN
        PERFORM state.start_stop(job.namespace, job.job_id, job.create_index, is_purge => true,
                                 no_shutdown_delay => false, eval => NULL);
    ELSE
        PERFORM state.forget_allocs(alloc_ids);
    END IF;
    PERFORM state.set_mark('collected jobs', job.idle_since);
    RETURN true;
END $$;

-- The next two read on from their mark until they have a step's worth, or have read ten times that.
-- They stop only between records of different times, unless the step is full.

CREATE FUNCTION state.collect_allocs(cutoff bigint) RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    passed bigint := state.mark('collected allocs');
    alloc state.allocs;
    reached bigint;
    ids uuid[] := '{}';
    bytes bigint := 0;
BEGIN
    FOR alloc IN SELECT * FROM state.allocs AS a
                  WHERE state.is_own(a) AND finish_time >= passed AND finish_time < cutoff
                  ORDER BY finish_time FETCH FIRST (10 * state.step_rows()) ROWS WITH TIES
    LOOP
        IF cardinality(ids) = state.step_rows() OR bytes >= state.step_bytes() THEN
            reached := alloc.finish_time;
            EXIT;
        END IF;
        reached := alloc.finish_time + 1;
        CONTINUE WHEN NOT state.may_collect(alloc);
        ids := ids || alloc.id;
        bytes := bytes + state.task_bytes(alloc);
    END LOOP;
    IF ids <> '{}' THEN
        PERFORM state.begin_step();
        PERFORM state.forget_allocs(ARRAY(SELECT id FROM state.allocs AS a
                                           WHERE id = ANY (ids) AND state.may_collect(a)));
    END IF;
    PERFORM state.set_mark('collected allocs', reached);
    RETURN reached IS NOT NULL;
END $$;

CREATE FUNCTION state.collect_evals(cutoff bigint) RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off AS $$
DECLARE
    passed bigint := state.mark('collected evals');
    eval state.evals;
    reached bigint;
    ids uuid[] := '{}';
BEGIN
    FOR eval IN SELECT * FROM state.evals WHERE modify_time >= passed AND modify_time < cutoff
                 ORDER BY modify_time FETCH FIRST (10 * state.step_rows()) ROWS WITH TIES
    LOOP
        IF cardinality(ids) = state.step_rows() THEN
            reached := eval.modify_time;
            EXIT;
        END IF;
        reached := eval.modify_time + 1;
        IF state.may_collect(eval) THEN
            ids := ids || eval.id;
        END IF;
    END LOOP;
    IF ids <> '{}' THEN
        PERFORM state.begin_step();
        DELETE FROM state.evals AS e
         WHERE id = ANY (ids) AND modify_time + 0 < cutoff AND state.may_collect(e);
    END IF;
    PERFORM state.set_mark('collected evals', reached);
    RETURN reached IS NOT NULL;
END $$;

CREATE FUNCTION state.begin_round(forced_cutoff bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM state.set_mark('collection began', state.now_ns()),
            state.set_mark('collection forced', forced_cutoff),
            state.set_mark('collection is behind', 1), state.set_mark('collected jobs', 0),
            state.set_mark('collected allocs', 0), state.set_mark('collected evals', 0);
END $$;

CREATE FUNCTION api.collect_now() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM state.lock_pass('state.marks', waits => true);
    PERFORM state.begin_round(state.now_ns());
    PERFORM state.commit_upkeep_locally();
END $$;
COMMENT ON FUNCTION api.collect_now IS
    'Begins a round in which api.collect takes all that has finished by now, and the nodes that are '
    'down.';

CREATE FUNCTION api.collect(age bigint, waits boolean, OUT more boolean) LANGUAGE plpgsql AS $$
DECLARE
    hour CONSTANT bigint := 3600e9;
    forced bigint;
    cutoff bigint;
BEGIN
    more := false;
    IF NOT state.lock_pass('state.marks', waits) THEN
        RETURN;
    END IF;
    IF state.mark('collection began') < state.now_ns() - least(age, hour)
       AND state.mark('collection is behind') = 0 THEN
        PERFORM state.begin_round(0);
    END IF;
    forced := state.mark('collection forced');
    cutoff := greatest(state.now_ns() - age, forced);

    more := CASE WHEN forced > 0 AND state.collect_nodes(forced) THEN true
                 WHEN state.collect_jobs(cutoff) THEN true
                 WHEN state.collect_allocs(cutoff) THEN true
                 ELSE state.collect_evals(cutoff) END;
    PERFORM state.set_mark('collection is behind', more::integer);
    IF NOT more THEN
        -- A job may become idle as of a time that its mark has passed.
        PERFORM state.set_mark('collection forced', 0), state.set_mark('collected jobs', 0);
    END IF;
    PERFORM state.commit_upkeep_locally();
END $$;
COMMENT ON FUNCTION api.collect IS
    'Takes a step in deleting what finished at least `age` nanoseconds ago. Call again while `more`. '
    'With NULL for `age` it only goes on with what api.collect_now began. For `waits`, see state.lock_pass.';

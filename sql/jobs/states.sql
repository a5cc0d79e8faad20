-- A job's status and the counts in its summary. Triggers on jobs, allocations and evaluations keep
-- them in state.job_states, at a cost that follows the rows written and not the size of the job.
--
-- A purge leaves allocations and children behind, and the same id may be registered again. So those
-- are a job's only if they are no older than it: their create_index is at least the job's.
--
-- The triggers write each job's row by its key, in a loop. A join would keep the plan that it was
-- given while the table was small.

CREATE FUNCTION state.has_open_evals(in_namespace text, job text) RETURNS boolean
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    -- The order leaves the planner no index but that of the open ones.
    PERFORM FROM state.evals
     WHERE namespace = in_namespace AND job_id = job AND status IN ('pending', 'blocked')
     ORDER BY create_index DESC LIMIT 1;
    RETURN FOUND;
END $$;

CREATE FUNCTION state.derive_job_status() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.is_standing THEN
        NEW.status := CASE WHEN NEW.stopped THEN 'dead' ELSE 'running' END;
    ELSIF NEW.live > 0 THEN
        NEW.status := 'running';
    ELSE
        NEW.status := CASE WHEN state.has_open_evals(NEW.namespace, NEW.job_id) THEN 'pending'
                           ELSE 'dead' END;
    END IF;
    NEW.idle_since := CASE WHEN NEW.status = 'dead' AND NEW.unfinished = 0
                                AND (NEW.stopped OR NEW.is_batch)
                           THEN greatest(NEW.submit_time, NEW.finish_time) END;
    NEW.summary_index := state.write_index();
    IF NEW.status IS DISTINCT FROM OLD.status THEN
        NEW.job_index := NEW.summary_index;
    END IF;
    RETURN NEW;
END $$;

CREATE TRIGGER derive_status BEFORE INSERT OR UPDATE OF stopped, live, queued ON state.job_states
    FOR EACH ROW EXECUTE FUNCTION state.derive_job_status();

CREATE FUNCTION state.count_child() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    child state.job_states := CASE WHEN TG_OP = 'DELETE' THEN OLD ELSE NEW END;
    was text := coalesce(OLD.status, '');
    has text := coalesce(NEW.status, '');
BEGIN
    IF child.parent_id <> '' THEN
        UPDATE state.job_states
           SET pending_children = pending_children + (has = 'pending')::integer - (was = 'pending')::integer,
               running_children = running_children + (has = 'running')::integer - (was = 'running')::integer,
               dead_children = dead_children + (has = 'dead')::integer - (was = 'dead')::integer,
               summary_index = state.write_index()
         WHERE namespace = child.namespace AND job_id = child.parent_id
           AND create_index <= child.create_index;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER count_child AFTER INSERT OR DELETE ON state.job_states
    FOR EACH ROW EXECUTE FUNCTION state.count_child();
CREATE TRIGGER count_changed_child AFTER UPDATE ON state.job_states
    FOR EACH ROW WHEN (NEW.status <> OLD.status) EXECUTE FUNCTION state.count_child();

CREATE FUNCTION state.follow_job() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    submitted bigint := coalesce(NEW.document->'SubmitTime', '0');
BEGIN
    IF TG_OP = 'INSERT' THEN
        INSERT INTO state.job_states (namespace, job_id, parent_id, create_index, submit_time, stopped,
                                      is_batch, is_standing)
        VALUES (NEW.namespace, NEW.id, NEW.parent_id, NEW.create_index, submitted, NEW.stopped,
                NEW.type = 'batch',
                NEW.type = 'system'
                OR NEW.parent_id = '' AND coalesce(NEW.document->'ParameterizedJob' <> 'null', false));
    ELSE
        UPDATE state.job_states
           SET submit_time = submitted, stopped = NEW.stopped, job_index = state.write_index()
         WHERE namespace = NEW.namespace AND job_id = NEW.id;
    END IF;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION state.follow_job IS 'A job''s parent and kind never change, so only a new one sets them.';

CREATE TRIGGER keep_state AFTER INSERT OR UPDATE OF document ON state.jobs
    FOR EACH ROW EXECUTE FUNCTION state.follow_job();

-- Allocations

-- An allocation comes into the counts with a `weight` of 1, and leaves them with -1. One that
-- changes does both. The type is in `api` since that schema is made anew with the functions.
CREATE TYPE api.counted_alloc AS (
    id uuid, namespace text COLLATE "C", job_id text COLLATE "C", create_index bigint,
    task_group text COLLATE "C", client_status text COLLATE "C", is_live boolean, finish_time bigint,
    weight bigint);

CREATE FUNCTION state.add_counts(counts jsonb, gained jsonb) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN jsonb_strip_nulls(counts || (
        SELECT jsonb_object_agg(key, nullif(coalesce(counts->key, '0')::bigint + value::bigint, 0))
          FROM jsonb_each(gained)));
END $$;

CREATE FUNCTION state.count_allocs(changes api.counted_alloc[]) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    gain record;
    total bigint;
BEGIN
    FOR gain IN
        SELECT namespace, job_id, is_its, jsonb_object_agg(key, stored) AS counts,
               sum(stored)::bigint AS stored, sum(unfinished)::bigint AS unfinished,
               sum(live)::bigint AS live, max(finish_time) AS finish_time
          FROM (SELECT namespace, job_id, client_status || '/' || task_group AS key,
                       create_index >= (SELECT s.create_index FROM state.job_states AS s
                                         WHERE s.namespace = c.namespace AND s.job_id = c.job_id)
                       IS TRUE AS is_its,
                       sum(weight) AS stored, sum(weight * (finish_time IS NULL)::integer) AS unfinished,
                       sum(weight * is_live::integer) AS live, max(finish_time) AS finish_time
                  FROM unnest(changes) AS c GROUP BY 1, 2, 3, 4) AS by_key
         GROUP BY 1, 2, 3
    LOOP
        IF gain.is_its THEN
            UPDATE state.job_states
               SET counts = state.add_counts(counts, gain.counts), stored = stored + gain.stored,
                   unfinished = unfinished + gain.unfinished, live = live + gain.live,
                   finish_time = greatest(finish_time, gain.finish_time)
             WHERE namespace = gain.namespace AND job_id = gain.job_id;
        ELSIF gain.stored >= 0 THEN
            INSERT INTO state.purged_allocs (alloc_id)
            SELECT id FROM unnest(changes) AS c
             WHERE namespace = gain.namespace AND job_id = gain.job_id
               AND weight > 0 AND finish_time IS NOT NULL
               AND NOT EXISTS (SELECT FROM state.job_states AS s
                                WHERE s.namespace = gain.namespace AND s.job_id = gain.job_id
                                  AND s.create_index <= c.create_index);
        END IF;
        CONTINUE WHEN gain.unfinished = 0;
        INSERT INTO state.busy_namespaces AS b VALUES (gain.namespace, gain.unfinished)
            ON CONFLICT (name) DO UPDATE SET unfinished = b.unfinished + excluded.unfinished
        RETURNING unfinished INTO total;
        IF total = 0 THEN
            DELETE FROM state.busy_namespaces WHERE name = gain.namespace;
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION state.count_allocs IS
    'Adds changes to the counts of their jobs and namespaces. An allocation that has finished and '
    'has no job any more is queued for deletion.';

CREATE FUNCTION state.follow_allocs() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    changes api.counted_alloc[];
BEGIN
    IF TG_OP = 'UPDATE' THEN
        -- Most writes change no count, and cancel out here. So does a move to an archive.
        changes := ARRAY(
            SELECT (id, max(namespace), job_id, create_index, task_group, client_status, is_live,
                    max(finish_time), sum(weight))::api.counted_alloc
              FROM (SELECT id, namespace, job_id, create_index, task_group, client_status,
                           finish_time IS NULL AND desired_status = 'run' AS is_live, finish_time,
                           1 AS weight
                      FROM written WHERE state.is_own(written)
                     UNION ALL
                    SELECT id, namespace, job_id, create_index, task_group, client_status,
                           finish_time IS NULL AND desired_status = 'run', finish_time, -1
                      FROM replaced WHERE state.is_own(replaced)) AS versions
             GROUP BY id, job_id, create_index, task_group, client_status, is_live
            HAVING sum(weight) <> 0);
    ELSE
        changes := ARRAY(
            SELECT (id, namespace, job_id, create_index, task_group, client_status,
                    finish_time IS NULL AND desired_status = 'run', finish_time,
                    CASE WHEN TG_OP = 'INSERT' THEN 1 ELSE -1 END)::api.counted_alloc
              FROM written WHERE state.is_own(written));
    END IF;
    IF cardinality(changes) > 0 THEN
        PERFORM state.count_allocs(changes);
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION state.clear_counts() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE state.job_states SET counts = '{}', stored = 0, unfinished = 0, live = 0;
    DELETE FROM state.busy_namespaces;
    RETURN NULL;
END $$;

CREATE TRIGGER count_on_insert AFTER INSERT ON state.allocs
    REFERENCING NEW TABLE AS written EXECUTE FUNCTION state.follow_allocs();
CREATE TRIGGER count_on_update AFTER UPDATE ON state.allocs
    REFERENCING NEW TABLE AS written OLD TABLE AS replaced EXECUTE FUNCTION state.follow_allocs();
CREATE TRIGGER count_on_delete AFTER DELETE ON state.allocs
    REFERENCING OLD TABLE AS written EXECUTE FUNCTION state.follow_allocs();
CREATE TRIGGER count_on_truncate AFTER TRUNCATE ON state.allocs EXECUTE FUNCTION state.clear_counts();

-- Evaluations

CREATE FUNCTION state.follow_evals() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off AS $$
DECLARE
    job record;
    known record;
BEGIN
    FOR job IN
        SELECT namespace, job_id, array_agg(id) FILTER (WHERE NOT is_open) AS closed,
               (array_agg(id) FILTER (WHERE queued IS NOT NULL))[1] AS queued_by,
               (array_agg(queued) FILTER (WHERE queued IS NOT NULL))[1] AS queued
          FROM written,
               LATERAL (SELECT TG_OP <> 'DELETE' AND status IN ('pending', 'blocked')) AS o (is_open),
               LATERAL (SELECT CASE WHEN is_open THEN document->'QueuedAllocations' END) AS q (queued)
         WHERE TG_OP = 'UPDATE' OR status IN ('pending', 'blocked')
         GROUP BY 1, 2
    LOOP
        SELECT status, is_standing, queued, queued_by INTO known
          FROM state.job_states WHERE namespace = job.namespace AND job_id = job.job_id;
        CONTINUE WHEN NOT FOUND;
        IF job.queued_by IS NULL AND (known.queued_by = ANY (job.closed)) IS NOT TRUE THEN
            job.queued := known.queued;
            job.queued_by := known.queued_by;
        END IF;
        IF job.queued_by IS NOT DISTINCT FROM known.queued_by
           AND job.queued IS NOT DISTINCT FROM known.queued THEN
            CONTINUE WHEN known.is_standing OR known.status = 'running';
            CONTINUE WHEN (known.status = 'pending') = state.has_open_evals(job.namespace, job.job_id);
        END IF;
        UPDATE state.job_states SET queued = job.queued, queued_by = job.queued_by
         WHERE namespace = job.namespace AND job_id = job.job_id;
    END LOOP;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION state.follow_evals IS
    'Writes a job''s row only if what is queued, or its status, changes.';

CREATE TRIGGER follow_on_insert AFTER INSERT ON state.evals
    REFERENCING NEW TABLE AS written EXECUTE FUNCTION state.follow_evals();
CREATE TRIGGER follow_on_update AFTER UPDATE ON state.evals
    REFERENCING NEW TABLE AS written EXECUTE FUNCTION state.follow_evals();
CREATE TRIGGER follow_on_delete AFTER DELETE ON state.evals
    REFERENCING OLD TABLE AS written EXECUTE FUNCTION state.follow_evals();

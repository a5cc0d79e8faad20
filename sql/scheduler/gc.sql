-- Garbage collection: deleting finished jobs, allocations, evaluations and nodes from the live
-- tables. Of allocations, only allocd's own are collected (sql/core/origin.sql).

CREATE FUNCTION state.jobs_to_collect(cutoff bigint, most_rows integer)
RETURNS TABLE (namespace text, id text) LANGUAGE sql STABLE AS $$
    SELECT j.namespace, j.id
      FROM state.jobs AS j
     WHERE (j.stopped OR j.type = 'batch') AND (j.document->'SubmitTime')::bigint < cutoff
       AND NOT EXISTS (SELECT FROM state.allocs AS a
                        WHERE a.namespace = j.namespace AND a.job_id = j.id AND state.is_own(a)
                          AND (a.finish_time IS NULL OR a.finish_time >= cutoff))
       AND state.job_status(j) = 'dead'
     LIMIT most_rows
$$;

-- The latest allocation of a job's slot is kept, since it tells the scheduler that the slot is done
-- or has failed for good.
CREATE FUNCTION state.allocs_to_collect(cutoff bigint, most_rows integer)
RETURNS uuid[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(
        SELECT a.id
          FROM state.allocs AS a
         WHERE state.is_own(a) AND a.finish_time < cutoff
           AND (NOT EXISTS (SELECT FROM state.jobs WHERE namespace = a.namespace AND id = a.job_id)
                OR a.document ? 'NextAllocation'
                OR a.desired_status <> 'run'
                   AND NOT EXISTS (SELECT FROM state.evals
                                    WHERE namespace = a.namespace AND job_id = a.job_id
                                      AND status IN ('pending', 'blocked')))
           AND NOT state.files_are_needed(a) AND NOT state.may_come_back(a.id)
         LIMIT most_rows)
$$;

CREATE FUNCTION state.evals_to_collect(cutoff bigint, most_rows integer)
RETURNS uuid[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(
        SELECT e.id
          FROM state.evals AS e
         WHERE e.status NOT IN ('pending', 'blocked') AND e.modify_time < cutoff
           AND NOT EXISTS (SELECT FROM state.allocs WHERE eval_id = e.id::text)
         LIMIT most_rows)
$$;

CREATE FUNCTION state.nodes_to_collect(cutoff bigint) RETURNS uuid[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT id FROM state.nodes
                  WHERE status = 'down'
                    AND (document->'StatusUpdatedAt')::bigint <= cutoff / 1000000000)
$$;

CREATE FUNCTION api.collect(age bigint, with_nodes boolean, OUT more boolean)
LANGUAGE plpgsql AS $$
DECLARE
    batch CONSTANT integer := 500;
    cutoff bigint := state.now_ns() - age;
BEGIN
    -- Check before taking the counter, since there is mostly nothing to delete.
    more := EXISTS (SELECT FROM state.jobs_to_collect(cutoff, 1))
            OR state.allocs_to_collect(cutoff, 1) <> '{}' OR state.evals_to_collect(cutoff, 1) <> '{}'
            OR with_nodes AND state.nodes_to_collect(cutoff) <> '{}';
    IF more THEN
        PERFORM state.write_index();
        DELETE FROM state.jobs
         WHERE (namespace, id) IN (SELECT * FROM state.jobs_to_collect(cutoff, batch));
        DELETE FROM state.allocs WHERE id IN (SELECT unnest(state.allocs_to_collect(cutoff, batch)));
        DELETE FROM state.evals WHERE id IN (SELECT unnest(state.evals_to_collect(cutoff, batch)));
        DELETE FROM state.nodes
         WHERE with_nodes AND id IN (SELECT unnest(state.nodes_to_collect(cutoff)));
    END IF;
END $$;
COMMENT ON FUNCTION api.collect IS
    'Deletes a batch of what finished at least `age` nanoseconds ago. Call again while `more`.';

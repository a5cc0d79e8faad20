-- What a plan is made from. A worker keeps the nodes, and the allocations of large jobs, between
-- plans (src/api/background/snapshots.c), and asks for the rows that have changed since.
--
-- The reads take no lock and need not agree with each other: each step checks what it rests on.

CREATE FUNCTION state.snapshot_epoch() RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN concat_ws(' ', coalesce((SELECT index FROM state.last_removal), state.last_index()),
                     (SELECT max(first_after) FROM state.index_gaps), pg_postmaster_start_time(),
                     pg_relation_filepath('state.node_room'));
END $$;
COMMENT ON FUNCTION state.snapshot_epoch IS
    'Changes when rows may have gone without a trace, by a deletion or a restore. A worker then '
    'reads everything again.';

CREATE FUNCTION state.silent_nodes() RETURNS text[] LANGUAGE plpgsql STABLE
SET enable_seqscan = on AS $$
BEGIN
    RETURN ARRAY(SELECT node_id::text FROM state.heartbeats AS h
                  WHERE expires_at < now()
                    AND (SELECT is_ready FROM state.node_room WHERE node_id = h.node_id::text));
END $$;
COMMENT ON FUNCTION state.silent_nodes IS 'Those whose heartbeat has expired, and that are not yet down.';

CREATE FUNCTION api.nodes_to_plan(since bigint, after_index bigint, after_id text, most_rows integer)
RETURNS TABLE (id text, changed_index bigint, node_index bigint, is_ready boolean, free_cpu bigint,
               free_memory_mb bigint, ports integer[], description jsonb)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT r.node_id COLLATE "default", r.changed_index, r.node_index, r.is_ready, r.cpu - r.used_cpu,
           r.memory_mb - r.used_memory_mb, r.used_ports,
           CASE WHEN r.node_index > since
                THEN (SELECT n.document - '{Drivers, Events, Resources}'::text[] FROM state.nodes AS n
                       WHERE n.id = r.node_id::uuid) END
      FROM state.node_room AS r
     WHERE (r.changed_index, r.node_id) > (after_index, after_id COLLATE "C")
     ORDER BY r.changed_index, r.node_id LIMIT most_rows;
END $$;
COMMENT ON FUNCTION api.nodes_to_plan IS
    'A page of nodes, in the order of their last change. Only one whose own record was written '
    'after `since` has a description.';

CREATE FUNCTION api.job_to_plan(in_namespace text, job text, job_index bigint, OUT body jsonb)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    body := (SELECT document FROM state.jobs
              WHERE (namespace, id) = (in_namespace, job) AND modify_index = job_index);
END $$;
COMMENT ON FUNCTION api.job_to_plan IS 'NULL if the job has changed since that index.';

CREATE FUNCTION state.standing(document jsonb, client_status text) RETURNS bigint LANGUAGE sql STABLE
RETURN hashtextextended(
    concat_ws(' ', document->>'DesiredStatus', document->>'NextAllocation',
              document->>'DesiredTransition',
              CASE WHEN state.has_finished(client_status) THEN client_status END), 0);
COMMENT ON FUNCTION state.standing IS
    'A digest of what a decision about an allocation rests on. A report that it runs, or is '
    'healthy, does not change that.';

CREATE TYPE api.alloc_to_plan AS (
    id uuid, is_superseded boolean, task_group text, name_end text, node_id text, create_index bigint,
    job_version bigint, job_copy bigint, client_status text, is_wanted boolean, is_replaced boolean,
    is_healthy boolean, is_to_migrate boolean, is_to_reschedule boolean, is_forced boolean,
    followup_id text, tracker text, finish_time bigint, cpu bigint, memory_mb bigint,
    ports integer[], standing bigint
);

CREATE FUNCTION state.to_plan(a state.allocs) RETURNS SETOF api.alloc_to_plan LANGUAGE sql STABLE AS $$
    SELECT a.id, state.has_finished(a.client_status) AND d ? 'NextAllocation',
           a.task_group COLLATE "default", right(a.name, 12) COLLATE "default",
           a.node_id COLLATE "default", a.create_index, a.job_version, a.job_copy,
           a.client_status COLLATE "default", a.desired_status = 'run',
           d->>'NextAllocation' <> '', d#>'{DeploymentStatus,Healthy}' = 'true',
           d#>'{DesiredTransition,Migrate}' = 'true', d#>'{DesiredTransition,Reschedule}' = 'true',
           d#>'{DesiredTransition,ForceReschedule}' = 'true', d->>'FollowupEvalID',
           CASE WHEN a.client_status = 'failed' THEN d->>'RescheduleTracker' END,
           a.finish_time, a.cpu, a.memory_mb, a.ports, state.standing(d, a.client_status)
      FROM (SELECT a.document || '{}' OFFSET 0) AS decompressed (d)
$$;

CREATE FUNCTION api.allocs_to_plan(in_namespace text, job text, job_create_index bigint, since bigint,
                                   job_size integer)
RETURNS SETOF api.alloc_to_plan LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    -- Go through the recent writes of all jobs, or through all of this job, whichever is less.
    IF since > 0 AND NOT EXISTS (SELECT FROM state.allocs WHERE modify_index > since
                                  ORDER BY modify_index OFFSET job_size) THEN
        RETURN QUERY
        SELECT p.* FROM state.allocs AS a, state.to_plan(a) AS p
         WHERE a.modify_index > since AND state.is_own(a)
           AND ((a.namespace, a.job_id) = (in_namespace, job)
                AND a.create_index >= job_create_index) IS TRUE;
    ELSE
        RETURN QUERY
        SELECT p.* FROM state.allocs AS a, state.to_plan(a) AS p
         WHERE a.job_id = job AND a.create_index >= job_create_index AND state.is_own(a)
           AND (a.namespace = in_namespace AND a.modify_index > since) IS TRUE;
    END IF;
END $$;
COMMENT ON FUNCTION api.allocs_to_plan IS
    'The job''s allocations that were written after `since`. One that is superseded has no more '
    'bearing on a plan. `IS TRUE` keeps a condition from choosing the index.';

-- What an agent reads: the list of its node's allocations, what has changed in that, and their
-- records. The worker has already checked that the caller is the node that it names.

CREATE FUNCTION state.require_ready(node uuid) RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF EXISTS (SELECT FROM state.nodes WHERE id = node AND status = 'down')
       OR EXISTS (SELECT FROM state.unsettled_nodes WHERE node_id = node) AND state.has_losses(node) THEN
        PERFORM state.fail(409, 'this node is down until its next heartbeat');
    END IF;
END $$;
COMMENT ON FUNCTION state.require_ready IS
    'Fails for a node that is down. It must not learn that its allocations are lost, since its '
    'next heartbeat may undo that.';

CREATE FUNCTION api.node_watch(node uuid, since bigint DEFAULT 0, OUT index bigint, OUT epoch bigint,
                               OUT is_whole boolean, OUT allocs json, OUT removed json)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    horizon bigint;
    last_change bigint;
    last_removal bigint;
BEGIN
    PERFORM state.require_ready(node);
    SELECT greatest(n.create_index, h.index),
           (SELECT coalesce(max(first_after), 0) FROM state.index_gaps),
           (SELECT max(r.index) FROM state.removals AS r WHERE r.node_id = node::text)
      INTO horizon, epoch, last_removal
      FROM state.nodes AS n LEFT JOIN state.removal_horizons AS h ON h.node_id = n.id
     WHERE n.id = node;
    horizon := greatest(horizon, epoch, 1);
    is_whole := since < horizon;
    since := CASE WHEN is_whole THEN 0 ELSE since END;

    -- Comparing a pair keeps the plan from the index on modify_index, which has every node's rows.
    SELECT coalesce(json_object_agg(id, changed_at), '{}'), max(changed_at) INTO allocs, last_change
      FROM (SELECT id, (document->'AllocModifyIndex')::bigint FROM state.allocs AS a
             WHERE (node_id, modify_index) > (node::text, since) AND node_id <= node::text
               AND state.is_own(a) OFFSET 0) AS written (id, changed_at)
     WHERE changed_at > since;
    removed := '[]';
    IF NOT is_whole AND last_removal > since THEN
        SELECT coalesce(json_agg(alloc_id), '[]') INTO removed FROM state.removals AS r
         WHERE r.node_id = node::text AND r.index > since AND NOT state.is_back_on_record(r);
    END IF;
    index := greatest(since, horizon, last_change, last_removal);
END $$;
COMMENT ON FUNCTION api.node_watch IS
    'The AllocModifyIndex of each allocation that the server has changed after `since`, and the ids '
    'of those that it has removed. If it cannot tell, the whole list. `index` is that of the last '
    'such change, and `epoch` changes whenever writes may have been lost.';

CREATE FUNCTION api.node_batch(node uuid, ids uuid[], held_jobs text[] DEFAULT '{}')
RETURNS TABLE (index bigint, body text, job_key text, job text) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM state.require_ready(node);
    RETURN QUERY
    SELECT a.modify_index, CASE WHEN a.is_its THEN a.record END, a.key,
           CASE WHEN a.is_its AND a.key <> ALL (held_jobs)
                     AND place = min(place) OVER (PARTITION BY a.job_copy)
                THEN (SELECT document::text FROM state.job_copies WHERE id = a.job_copy) END
      FROM unnest(ids) WITH ORDINALITY AS wanted (id, place),
           LATERAL (SELECT l.modify_index, l.job_copy, state.whole_text(l) AS record,
                           l.node_id = node::text AND state.is_own(l) AS is_its,
                           (SELECT encode(digest, 'hex') FROM state.job_copies WHERE id = l.job_copy) AS key
                      FROM state.allocs AS l WHERE l.id = wanted.id OFFSET 0) AS a
     ORDER BY place;
END $$;
COMMENT ON FUNCTION api.node_batch IS
    'A row for each of the allocations that exists, in order. `body` lacks the job, and is NULL if '
    'the allocation is not this node''s. Each job that is not held comes once, in its first row.';

CREATE FUNCTION api.identity_subjects(node uuid, ids uuid[])
RETURNS TABLE (index bigint, body text, job text) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN QUERY SELECT state.table_index('allocs'), n.document::text, NULL
                   FROM state.nodes AS n WHERE n.id = node;
    RETURN QUERY
    SELECT a.create_index, state.whole_text(a.document, a.details, NULL),
           CASE WHEN row_number() OVER (PARTITION BY a.job_copy, a.task_group ORDER BY a.id) = 1
                THEN (SELECT jsonb_set(j.document, '{TaskGroups}', jsonb_build_array(
                                 state.task_group(j.document, a.task_group)))::text
                        FROM state.job_copies AS j WHERE j.id = a.job_copy) END
      FROM (SELECT * FROM state.allocs WHERE id = ANY (ids) OFFSET 0) AS a
     WHERE a.node_id = node::text AND state.is_own(a)
     ORDER BY a.job_copy, a.task_group, a.id;
END $$;
COMMENT ON FUNCTION api.identity_subjects IS
    'The index and the node in a first row, then those of the allocations that this node runs. '
    '`job` has only the allocation''s group, and is NULL where it is as in the row before.';

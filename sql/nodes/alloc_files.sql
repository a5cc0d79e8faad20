-- An allocation's files on its node: who inherits them, and when the node may delete them. With a
-- sticky or migrating disk, a replacement (the "heir") takes the data of an earlier allocation (the
-- "source"). A row of state.handovers links the two until the heir has the data.

CREATE FUNCTION state.keeps_data(task_group jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN coalesce(task_group#>'{EphemeralDisk,Migrate}' = 'true'
                OR task_group#>'{EphemeralDisk,Sticky}' = 'true', false);

CREATE FUNCTION state.task_group(job jsonb, name text) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN jsonb_path_query_first(job, '$.TaskGroups[*] ? (@.Name == $name)',
                              jsonb_build_object('name', name));

-- Opens a handover for each placed replacement that is to keep its data. If the allocation that it
-- replaces never got the data, the source is that one's source.
CREATE FUNCTION state.open_handovers(job jsonb, placed jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO state.handovers (alloc_id, source_id)
    SELECT "ID", coalesce((SELECT source_id FROM state.handovers
                            WHERE alloc_id = "PreviousAllocation"), "PreviousAllocation")
      FROM jsonb_to_recordset(jsonb_path_query_array(placed, '$[*].Document'))
           AS ("ID" uuid, "PreviousAllocation" uuid, "TaskGroup" text)
     WHERE "PreviousAllocation" IS NOT NULL
       AND "TaskGroup" IN (SELECT g->>'Name' FROM jsonb_array_elements(job->'TaskGroups') AS g
                            WHERE state.keeps_data(g));
END $$;

CREATE FUNCTION state.close_handovers(prepared uuid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    heirs uuid[];
    sources uuid[];
BEGIN
    WITH done AS (DELETE FROM state.handovers WHERE alloc_id = ANY (prepared) RETURNING *)
    SELECT array_agg(later.alloc_id ORDER BY own.create_index DESC, done.alloc_id),
           array_agg(done.alloc_id ORDER BY own.create_index DESC, done.alloc_id)
      INTO heirs, sources
      FROM done,
           LATERAL (SELECT create_index FROM state.allocs WHERE id = done.alloc_id OFFSET 0) AS own,
           LATERAL (SELECT alloc_id FROM state.handovers AS h
                     WHERE h.source_id = done.source_id
                       AND (SELECT create_index FROM state.allocs WHERE id = h.alloc_id) > own.create_index
                    OFFSET 0) AS later;
    UPDATE state.handovers SET source_id = sources[array_position(heirs, alloc_id)]
     WHERE alloc_id = ANY (heirs);
END $$;
COMMENT ON FUNCTION state.close_handovers IS
    'Closes the handovers of allocations that now have their data. Each becomes the source for '
    'those that replace it.';

-- Whether an allocation's data must be kept for a replacement that is not placed yet. In a batch
-- job that holds only while an evaluation is open. In any other it holds for as long as the job has
-- the allocation's slot, since a corrected job starts from that data.
CREATE FUNCTION state.awaits_heir(a state.allocs) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NOT a.document ? 'NextAllocation' AND EXISTS (
        SELECT FROM state.jobs AS j, state.task_group(j.document, a.task_group) AS g
         WHERE (j.namespace, j.id) = (a.namespace, a.job_id) AND NOT j.stopped
           AND a.create_index >= j.create_index
           AND state.keeps_data(g) AND substring(a.name FROM '\[(\d+)\]$')::bigint < (g->'Count')::bigint
           AND (j.type <> 'batch'
                OR (a.client_status, a.desired_status, a.job_version)
                   <> ('complete', 'run', (j.document->'Version')::bigint)
                   AND EXISTS (SELECT FROM state.evals
                                WHERE namespace = j.namespace AND job_id = j.id
                                  AND status IN ('pending', 'blocked'))));
END $$;

-- The high COST makes the planner test this last, so that collection calls it for few rows.
CREATE FUNCTION state.files_are_needed(a state.allocs) RETURNS boolean
LANGUAGE plpgsql STABLE COST 100000 AS $$
BEGIN
    RETURN (state.awaits_heir(a)
            OR EXISTS (SELECT FROM state.handovers AS h JOIN state.allocs AS heir ON heir.id = h.alloc_id
                        WHERE h.source_id = a.id
                          AND (heir.desired_status = 'run' AND NOT state.has_finished(heir.client_status)
                               OR state.awaits_heir(heir) OR state.may_come_back(heir.id))))
           AND EXISTS (SELECT FROM state.nodes WHERE id = a.node_id::uuid);
END $$;
COMMENT ON FUNCTION state.files_are_needed IS
    'Whether a successor, placed or not, is yet to take the allocation''s data.';

CREATE FUNCTION api.node_predecessor(node uuid, alloc uuid, ttl bigint, OUT index bigint,
                                     OUT id uuid, OUT is_local boolean, OUT is_due boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    own state.allocs := state.alloc_of_node(node, alloc);
    source state.allocs := (SELECT a FROM state.handovers AS h
                              JOIN state.allocs AS a ON a.id = h.source_id WHERE h.alloc_id = alloc);
BEGIN
    index := greatest(own.modify_index, source.modify_index);
    is_local := source.node_id = own.node_id;
    IF is_local IS NULL OR NOT is_local AND NOT state.task_group(
           (SELECT document FROM state.job_copies AS j WHERE j.id = own.job_copy),
           own.task_group) @> '{"EphemeralDisk": {"Migrate": true}}' THEN
        RETURN;
    END IF;
    id := source.id;

    -- Wait while an earlier replacement with the same source has been allowed to start, since it
    -- may turn out to have the data.
    IF state.has_finished(own.client_status)
       OR EXISTS (SELECT FROM state.handovers AS h JOIN state.allocs AS a ON a.id = h.alloc_id
                   WHERE h.source_id = source.id AND h.begun AND a.create_index < own.create_index
                     AND NOT state.has_finished(a.client_status)) THEN
        is_due := false;
    ELSIF EXISTS (SELECT FROM state.nodes AS n
                   WHERE n.id = source.node_id::uuid AND n.status = 'ready') THEN
        is_due := state.has_finished(source.client_status)
                  AND NOT (source.client_status = 'lost'
                           AND coalesce(source.task_states, 'null')::jsonb
                               @? '$.* ? (@.State == "running")');
    ELSIF state.is_steady(node, ttl) THEN
        PERFORM state.fail(409, 'its node is down');
    ELSE
        is_due := false;
    END IF;
END $$;
COMMENT ON FUNCTION api.node_predecessor IS
    'The allocation whose data this one inherits, if any; whether that is on the same node; and '
    'whether to take the data now.';

CREATE FUNCTION api.node_collectable(node uuid, ids uuid[], OUT index bigint, OUT body json)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    index := state.table_index('allocs');
    SELECT coalesce(json_object_agg(id, state.has_finished(client_status)
                                        AND NOT EXISTS (SELECT FROM state.losses WHERE alloc_id = id)
                                        AND NOT state.files_are_needed(a)), '{}')
      INTO body
      FROM state.allocs AS a
     WHERE id = ANY (ids) AND (node_id = node::text) IS TRUE AND state.is_own(a);
END $$;
COMMENT ON FUNCTION api.node_collectable IS
    'For each of these allocations of a node, whether the node may delete its files.';

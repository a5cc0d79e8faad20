-- Finding the agent that a request is for.

CREATE FUNCTION api.relay_target(alloc uuid, node uuid)
RETURNS TABLE (node_id uuid, ready boolean, address text, sealed_secret text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF alloc IS NOT NULL THEN
        node := (SELECT nullif(a.node_id, '') FROM state.allocs AS a WHERE a.id = alloc);
    ELSIF node IS NULL AND (SELECT count(*) FROM (SELECT FROM state.nodes LIMIT 2) AS some_nodes) = 1 THEN
        node := (SELECT n.id FROM state.nodes AS n);
    END IF;
    RETURN QUERY SELECT node, n.status = 'ready', n.address, n.sealed_secret
                   FROM (SELECT) AS always LEFT JOIN state.nodes AS n ON n.id = node;
END $$;
COMMENT ON FUNCTION api.relay_target IS
    'The node of an allocation, or that node, or with neither the only one. One row.';

CREATE FUNCTION api.node_set_address(node uuid, given text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE state.nodes SET address = given WHERE id = node AND address <> given;
END $$;

CREATE FUNCTION api.node_predecessor(node uuid, alloc uuid,
                                     OUT index bigint, OUT id uuid, OUT finished boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    own state.allocs := (SELECT a FROM state.allocs AS a WHERE a.id = alloc);
BEGIN
    IF own.node_id IS DISTINCT FROM node::text OR own.imported THEN
        PERFORM state.fail(403, 'Permission denied');
    END IF;
    index := state.table_index('allocs');
    SELECT a.id, state.has_finished(a.client_status) INTO id, finished
      FROM state.allocs AS a
     WHERE a.id = (own.document->>'PreviousAllocation')::uuid AND a.client_status <> 'lost'
       AND NOT state.has_finished(own.client_status)
       AND jsonb_path_exists((SELECT document FROM state.job_copies AS j WHERE j.id = own.job_copy),
                             '$.TaskGroups[*] ? (@.Name == $name && @.EphemeralDisk.Migrate == true)',
                             jsonb_build_object('name', own.task_group));
END $$;
COMMENT ON FUNCTION api.node_predecessor IS 'The allocation whose data this one may have, if any.';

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
    'One row, for the node that runs `alloc`; or else for `node`; or with neither, for the only '
    'node that there is.';

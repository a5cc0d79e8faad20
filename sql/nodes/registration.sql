-- Registering a node, and knowing it again by its secret.

CREATE FUNCTION api.key_check(offered text, OUT sealed text) LANGUAGE plpgsql AS $$
BEGIN
    IF offered IS NOT NULL AND NOT EXISTS (SELECT FROM state.key_check) AND NOT pg_is_in_recovery()
    THEN
        INSERT INTO state.key_check (sealed) VALUES (offered) ON CONFLICT DO NOTHING;
    END IF;
    sealed := (SELECT k.sealed FROM state.key_check AS k);
END $$;
COMMENT ON FUNCTION api.key_check IS
    'Gives the text that the first worker with a shared key sealed, storing `offered` if there is '
    'none. A worker that cannot open it has the wrong key.';

CREATE FUNCTION api.node_is(node uuid, digest text, OUT genuine boolean)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    genuine := EXISTS (SELECT FROM state.nodes
                        WHERE id = node AND secret_digest = decode(digest, 'hex'));
END $$;

CREATE FUNCTION api.node_register(node jsonb, digest text, sealed text, given_address text, ttl bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    wanted uuid := node->>'ID';
    known state.nodes;
    first_status text;
BEGIN
    PERFORM state.write_index();
    IF state.is_mirror() THEN
        PERFORM state.fail(409, 'this database mirrors Nomad, and runs nothing itself');
    END IF;
    SELECT * INTO known FROM state.nodes WHERE id = wanted OR secret_digest = decode(digest, 'hex');
    first_status := CASE WHEN state.has_losses(wanted) THEN 'down' ELSE 'ready' END;
    IF known.id IS NULL THEN
        INSERT INTO state.nodes (document, secret_digest, sealed_secret, address)
        VALUES (state.with_node_event(node, first_status, 'Node registered'), decode(digest, 'hex'),
                sealed, given_address);
    ELSIF (known.id, known.secret_digest) <> (wanted, decode(digest, 'hex')) THEN
        PERFORM state.fail(403, 'node secret ID does not match');
    ELSE
        UPDATE state.nodes
           SET address = given_address, document = state.with_node_event(
                   node || jsonb_build_object('Events', known.document->'Events'), first_status,
                   'Node re-registered')
         WHERE id = wanted;
    END IF;

    IF first_status = 'down' OR EXISTS (SELECT FROM state.unsettled_nodes WHERE node_id = wanted) THEN
        PERFORM state.unsettle_nodes(ARRAY[wanted], true);
        PERFORM state.settle_briefly(ARRAY[wanted]);
    END IF;
    INSERT INTO state.heartbeats VALUES (wanted, 'infinity') ON CONFLICT DO NOTHING;
    PERFORM state.renew_heartbeats(ARRAY[wanted], ttl);
END $$;
COMMENT ON FUNCTION api.node_register IS
    'Stores a node''s description, and counts as its heartbeat. A node with losses to be undone is '
    'down until they are.';

-- Signing keys, and what signing an identity needs to know.

CALL state.serve_table('signing_keys', 'stamp_columns', $$ 'signing_key/' || id $$);

CREATE FUNCTION api.signing_key_active(OUT id uuid, OUT sealed_pem text)
LANGUAGE plpgsql AS $$
BEGIN
    SELECT k.id, k.sealed_pem INTO id, sealed_pem
      FROM state.signing_keys AS k
     ORDER BY k.signs_from <= state.now_ns() DESC, k.signs_from DESC, k.create_index DESC
     LIMIT 1;
END $$;

CREATE FUNCTION state.signing_key_json(k state.signing_keys) RETURNS json LANGUAGE sql VOLATILE
RETURN json_build_object(
    'Algorithm', 'RS256', 'CreateIndex', k.create_index, 'CreateTime', k.create_time, 'KeyID', k.id,
    'ModifyIndex', k.modify_index,
    'PublishTime', CASE WHEN k.signs_from > k.create_time THEN k.signs_from ELSE 0 END,
    'State', CASE WHEN k.id = (api.signing_key_active()).id THEN 'active'
                  WHEN k.signs_from > state.now_ns() THEN 'prepublished' ELSE 'inactive' END);

CREATE FUNCTION api.signing_key_add(key_id uuid, jwk jsonb, pem text, sealed text, publish_time bigint,
                                    only_first boolean, OUT index bigint, OUT body json)
LANGUAGE plpgsql AS $$
DECLARE
    moment bigint;
BEGIN
    index := state.write_index();
    moment := state.now_ns();
    INSERT INTO state.signing_keys (id, create_time, signs_from, public_jwk, public_pem, sealed_pem)
    SELECT key_id, moment, greatest(moment, publish_time), jwk, pem, sealed
     WHERE NOT (only_first AND EXISTS (SELECT FROM state.signing_keys));
    body := (SELECT json_build_object('Key', state.signing_key_json(k), 'Index', index)
               FROM state.signing_keys AS k WHERE k.id = key_id);
END $$;

CREATE FUNCTION api.signing_key_list(as_jwks boolean, OUT index bigint, OUT body json)
LANGUAGE plpgsql AS $$
BEGIN
    index := state.table_index('signing_keys');
    SELECT CASE WHEN as_jwks
                THEN json_build_object('keys', coalesce(json_agg(public_jwk ORDER BY create_index), '[]'))
                ELSE coalesce(json_agg(state.signing_key_json(k) ORDER BY create_index), '[]') END
      INTO body
      FROM state.signing_keys AS k;
END $$;

CREATE FUNCTION api.signing_key_public(key_id uuid, OUT pem text) LANGUAGE plpgsql STABLE AS $$
BEGIN
    pem := (SELECT public_pem FROM state.signing_keys WHERE id = key_id);
END $$;

CREATE FUNCTION api.identity_subjects(node uuid, ids uuid[])
RETURNS TABLE (index bigint, body text) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT state.table_index('allocs'), n.document::text
                   FROM state.nodes AS n WHERE n.id = node;
    RETURN QUERY SELECT a.create_index, state.alloc_json(a, j.document)
                   FROM state.allocs AS a JOIN state.job_copies AS j ON j.id = a.job_copy
                  WHERE a.id = ANY (ids) AND a.node_id = node::text AND NOT a.imported;
END $$;
COMMENT ON FUNCTION api.identity_subjects IS
    'The index and the node in a first row, then those of the allocations that are its own.';

CREATE FUNCTION api.workload_facts(alloc uuid, job text, task text, with_namespaces boolean,
                                   object_kind text, object_id uuid,
                                   OUT task_group text, OUT policies json,
                                   OUT object_namespace text, OUT namespaces json, OUT index bigint)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    home text;
BEGIN
    SELECT a.task_group, a.namespace INTO task_group, home
      FROM state.allocs AS a
     WHERE a.id = alloc AND NOT a.imported AND NOT state.has_finished(a.client_status);
    IF NOT FOUND THEN
        PERFORM state.fail(403, 'Permission denied');
    END IF;
    SELECT json_object_agg(p.name, p.rules) INTO policies
      FROM state.policies AS p
     WHERE p.job_acl IS NOT NULL AND p.job_acl->>'Namespace' = home
       AND coalesce(p.job_acl->>'JobID', '') IN ('', job)
       AND coalesce(p.job_acl->>'Group', '') IN ('', task_group)
       AND coalesce(p.job_acl->>'Task', '') IN ('', task);
    SELECT f.object_namespace, f.namespaces, f.index INTO object_namespace, namespaces, index
      FROM api.access_facts(NULL, object_kind, object_id, with_namespaces) AS f;
END $$;
COMMENT ON FUNCTION api.workload_facts IS 'As api.access_facts, for a verified identity.';

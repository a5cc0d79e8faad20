-- Signing keys from their making to their removal, and what signing an identity needs to know.

CALL state.serve_table('signing_keys', 'stamp_columns');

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

CREATE FUNCTION api.signing_key_is_due(notice bigint, OUT is_due boolean) LANGUAGE plpgsql AS $$
DECLARE
    moment bigint := state.now_ns();
BEGIN
    is_due := NOT EXISTS (SELECT FROM state.signing_keys)
              OR NOT state.is_mirror()
                 AND NOT EXISTS (SELECT FROM state.signing_keys
                                  WHERE signs_from BETWEEN moment - notice AND moment + notice);
END $$;
COMMENT ON FUNCTION api.signing_key_is_due IS
    'Whether a key should be added: there is none, or the active one has signed for `notice` and '
    'no other begins within `notice`. A mirror signs nothing, so it does not rotate.';

CREATE FUNCTION api.signing_key_add(key_id uuid, jwk jsonb, pem text, sealed text, publish_time bigint,
                                    notice bigint, OUT index bigint, OUT body json)
LANGUAGE plpgsql AS $$
DECLARE
    moment bigint;
BEGIN
    index := state.write_index();
    IF notice IS NOT NULL AND NOT api.signing_key_is_due(notice) THEN
        RETURN;
    END IF;
    moment := state.now_ns();
    IF notice IS NOT NULL AND EXISTS (SELECT FROM state.signing_keys) THEN
        publish_time := moment + notice;
    END IF;
    INSERT INTO state.signing_keys (id, create_time, signs_from, public_jwk, public_pem, sealed_pem)
    VALUES (key_id, moment, greatest(moment, publish_time), jwk, pem, sealed);
    body := (SELECT json_build_object('Key', state.signing_key_json(k), 'Index', index)
               FROM state.signing_keys AS k WHERE k.id = key_id);
END $$;
COMMENT ON FUNCTION api.signing_key_add IS
    'Adds a key that signs from `publish_time`. With a `notice` it adds one only if one is still due, '
    'to sign after that notice; the first key signs at once.';

CREATE FUNCTION api.identities_note(signer uuid, signed jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    latest bigint := (SELECT max((item->'Expiration')::bigint) FROM jsonb_array_elements(signed) AS item);
BEGIN
    IF signer IS NOT NULL THEN
        -- Deleting a key takes this lock exclusively, and so sees every use of the key.
        PERFORM pg_advisory_xact_lock_shared('state.signing_keys'::regclass::integer, 0);
        IF NOT EXISTS (SELECT FROM state.signing_keys WHERE id = signer) THEN
            PERFORM state.fail(503, 'the signing key was removed meanwhile; try again');
        END IF;
        INSERT INTO state.signing_key_holders
        SELECT DISTINCT signer, "AllocID"
          FROM jsonb_to_recordset(signed) AS ("AllocID" uuid, "Expiration" bigint)
         WHERE "Expiration" = 0 ORDER BY 2
            ON CONFLICT DO NOTHING;
        INSERT INTO state.signing_key_expiries AS e
        SELECT signer, latest
         WHERE latest > coalesce((SELECT expires_at FROM state.signing_key_expiries
                                   WHERE key_id = signer), 0)
            ON CONFLICT (key_id) DO UPDATE SET expires_at = greatest(e.expires_at, latest);
    END IF;

    INSERT INTO state.identity_expiries
    SELECT "AllocID", md5(concat_ws('/', "Task", "Service", "Identity")), max("Expiration")
      FROM jsonb_to_recordset(signed)
           AS ("AllocID" uuid, "Task" text, "Service" text, "Identity" text, "Expiration" bigint)
     WHERE "Expiration" <> 0
     GROUP BY 1, 2 ORDER BY 1, 2
        ON CONFLICT (alloc_id, identity) DO UPDATE SET expires_at = excluded.expires_at;
    PERFORM state.commit_upkeep_locally();
END $$;
COMMENT ON FUNCTION api.identities_note IS
    'Records how long new tokens need their key, which is NULL for HS256, and when each expires.';

CREATE FUNCTION state.may_still_run(alloc uuid) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM state.allocs WHERE id = alloc AND client_status NOT IN ('complete', 'failed'));
COMMENT ON FUNCTION state.may_still_run IS
    'Whether an allocation may yet use its identity. Unlike "not finished", this is true of a lost '
    'one, since its node may come back.';

CREATE FUNCTION state.signing_key_is_needed(wanted uuid, moment bigint) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM state.signing_key_expiries WHERE key_id = wanted AND expires_at > moment)
       OR EXISTS (SELECT FROM state.signing_key_holders
                   WHERE key_id = wanted AND state.may_still_run(alloc_id));

CREATE FUNCTION state.lock_signing_keys() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    index bigint := state.write_index();
BEGIN
    PERFORM pg_advisory_xact_lock('state.signing_keys'::regclass::integer, 0);
    RETURN index;
END $$;
COMMENT ON FUNCTION state.lock_signing_keys IS
    'Until commit no key is added and no token is handed out. Gives the transaction''s index.';

CREATE FUNCTION api.signing_key_remove(wanted uuid, is_forced boolean, OUT index bigint)
LANGUAGE plpgsql AS $$
BEGIN
    index := state.lock_signing_keys();
    IF NOT EXISTS (SELECT FROM state.signing_keys WHERE id = wanted) THEN
        PERFORM state.fail(404, 'root key not found');
    ELSIF wanted = (api.signing_key_active()).id THEN
        PERFORM state.fail(409, 'active root key cannot be deleted - call rotate first');
    ELSIF NOT is_forced AND state.signing_key_is_needed(wanted, state.now_ns()) THEN
        PERFORM state.fail(409, 'root key in use, cannot delete; -force ends the tokens that it signed');
    END IF;
    DELETE FROM state.signing_keys WHERE id = wanted;
END $$;

CREATE FUNCTION state.signing_keys_to_retire(cutoff bigint) RETURNS uuid[] LANGUAGE sql STABLE
RETURN ARRAY(SELECT k.id
               FROM state.signing_keys AS k
              WHERE EXISTS (SELECT FROM state.signing_keys AS later
                             WHERE (later.signs_from, later.create_index) > (k.signs_from, k.create_index)
                               AND later.signs_from <= cutoff)
                AND NOT state.signing_key_is_needed(k.id, cutoff));

CREATE FUNCTION api.signing_keys_retire(grace bigint) RETURNS TABLE (key_id uuid) LANGUAGE plpgsql AS $$
DECLARE
    cutoff bigint := state.now_ns() - grace;
    unneeded uuid[];
BEGIN
    -- Check before taking the counter, since there is mostly nothing to delete.
    IF state.signing_keys_to_retire(cutoff) <> '{}' THEN
        PERFORM state.lock_signing_keys();
        unneeded := state.signing_keys_to_retire(cutoff);
        RETURN QUERY DELETE FROM state.signing_keys WHERE id = ANY (unneeded) RETURNING id;
    END IF;
END $$;
COMMENT ON FUNCTION api.signing_keys_retire IS
    'Deletes the keys that no token needs, `grace` after they last signed and their last token expired.';

CREATE FUNCTION api.signing_key_uses_prune() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF pg_try_advisory_xact_lock('state.signing_key_holders'::regclass::integer, 0) THEN
        DELETE FROM state.signing_key_expiries WHERE key_id NOT IN (SELECT id FROM state.signing_keys);
        DELETE FROM state.signing_key_holders
         WHERE key_id NOT IN (SELECT id FROM state.signing_keys) OR NOT state.may_still_run(alloc_id);
        PERFORM state.commit_upkeep_locally();
    END IF;
END $$;

CREATE FUNCTION api.signing_key_ids(shared_id text, secret_id text, OUT index bigint, OUT body jsonb)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    index := state.table_index('signing_keys');
    body := to_jsonb(array_remove(
        ARRAY(SELECT id::text FROM state.signing_keys ORDER BY create_index) || shared_id || secret_id,
        NULL));
END $$;
COMMENT ON FUNCTION api.signing_key_ids IS 'The ids of all keys, and the two given unless they are NULL.';

CREATE FUNCTION api.signing_key_list(as_jwks boolean, OUT index bigint, OUT next_turn bigint,
                                     OUT body json)
LANGUAGE plpgsql AS $$
BEGIN
    index := state.table_index('signing_keys');
    -- The keys' states change with no write when a published one begins to sign.
    next_turn := (SELECT min(signs_from) FROM state.signing_keys WHERE signs_from > state.now_ns());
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

CREATE FUNCTION api.workload_facts(signer uuid, alloc uuid, job text, task text,
                                   with_namespaces boolean, object_kind text, object_id uuid,
                                   OUT task_group text, OUT policies json,
                                   OUT object_namespace text, OUT namespaces json, OUT index bigint)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    home text;
BEGIN
    SELECT a.task_group, a.namespace INTO task_group, home
      FROM state.allocs AS a
     WHERE a.id = alloc AND state.is_own(a) AND NOT state.has_finished(a.client_status)
       AND NOT state.is_archive(a.namespace)
       AND (signer IS NULL OR EXISTS (SELECT FROM state.signing_keys WHERE id = signer));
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
COMMENT ON FUNCTION api.workload_facts IS
    'As api.access_facts, for an identity whose signature is right. `signer` is NULL for HS256.';

-- The facts that authorisation (src/api/auth/authorize.c) needs about a request, in one call.

CREATE FUNCTION api.access_facts(digest text, object_kind text, object_id uuid,
                                 with_namespaces boolean,
                                 OUT accessor_id uuid, OUT management boolean, OUT policies json,
                                 OUT object_namespace text, OUT namespaces json,
                                 OUT index bigint, OUT expires_at bigint, OUT archives json)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    names text[] := '{anonymous}';
BEGIN
    index := state.last_index();
    IF digest IS NOT NULL THEN
        SELECT t.accessor_id, t.management, t.policies, t.expiration_time
          INTO accessor_id, management, names, expires_at
          FROM state.tokens AS t
         WHERE t.secret_digest = decode(digest, 'hex')
           AND (t.expiration_time IS NULL OR t.expiration_time > state.now_ns());
        IF NOT FOUND THEN
            PERFORM state.fail(403, 'Permission denied');
        END IF;
    END IF;

    IF names <> '{}' THEN
        SELECT json_object_agg(wanted,
                               (SELECT p.rules FROM state.policies AS p WHERE p.name = wanted))
          INTO policies
          FROM unnest(names) AS wanted;
    END IF;

    IF object_kind = 'alloc' THEN
        SELECT a.namespace INTO object_namespace FROM state.allocs AS a WHERE a.id = object_id;
    ELSIF object_kind = 'past alloc' THEN
        object_namespace := coalesce(
            (SELECT a.namespace FROM state.allocs AS a WHERE a.id = object_id),
            (SELECT c.namespace FROM state.collected_allocs AS c WHERE c.id = object_id));
    ELSIF object_kind = 'eval' THEN
        SELECT e.namespace INTO object_namespace FROM state.evals AS e WHERE e.id = object_id;
    END IF;

    IF management THEN
        SELECT json_object_agg(d.name, d.archive) INTO archives
          FROM state.deleted_namespaces AS d
         WHERE NOT EXISTS (SELECT FROM state.namespaces AS n WHERE n.name = d.name)
           AND d.archive = state.latest_archive(d.name);
    END IF;

    IF with_namespaces AND management IS NOT TRUE THEN
        SELECT json_agg(n.name) INTO namespaces FROM state.namespaces AS n;
    END IF;
END $$;
COMMENT ON FUNCTION api.access_facts IS
    'The caller with this digest, or the anonymous one for NULL: its policies'' rules by name, null '
    'for one that does not exist. Also the namespace of an object, and the names of all namespaces. '
    'For management, the latest archive of each name that no namespace has now.';

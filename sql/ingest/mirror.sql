-- What `allocd mirror` needs besides the merge: claiming the database, recording its progress, and
-- dropping what Nomad no longer has.

CREATE FUNCTION api.mirror_claim(upstream text, OUT active boolean) LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM state.nodes) THEN
        PERFORM state.fail(409, 'this database runs allocations of its own; a mirror needs another');
    END IF;
    active := pg_try_advisory_lock('state.mirror'::regclass::integer, 0);
    IF active AND upstream IS DISTINCT FROM (SELECT address FROM state.mirror) THEN
        PERFORM state.log_topic('mirror'), state.log_topic('*');
        INSERT INTO state.mirror (address, contact_at) VALUES (upstream, now())
            ON CONFLICT (only_row) DO UPDATE SET address = upstream, cursor = 0;
    END IF;
END $$;
COMMENT ON FUNCTION api.mirror_claim IS
    'Makes this database a mirror of `upstream`. Of several mirror processes one is `active`, for '
    'as long as its connection lasts.';

CREATE FUNCTION api.mirror_advance(stored bigint, lag bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE state.mirror
       SET cursor = coalesce(stored, cursor),
           contact_at = greatest(contact_at, clock_timestamp() - lag / 1000 * interval '1 microsecond');
END $$;
COMMENT ON FUNCTION api.mirror_advance IS
    'Records the index of the last event that is stored, and the lag in nanoseconds. Either may be '
    'NULL, and then stays as it is.';

CREATE FUNCTION api.mirror_holdings(OUT id uuid, OUT modify_index bigint, OUT job_version bigint)
RETURNS SETOF record LANGUAGE sql STABLE AS $$
    SELECT a.id, a.modify_index, CASE WHEN a.job_copy IS NULL THEN -1 ELSE a.job_version END
      FROM state.allocs AS a WHERE NOT state.is_own(a)
$$;
COMMENT ON FUNCTION api.mirror_holdings IS
    'Each mirrored allocation, for comparing with Nomad''s list. `job_version` is -1 if its job is '
    'missing.';

CREATE FUNCTION api.mirror_drop_allocs(ids uuid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM state.allocs WHERE id = ANY (ids) AND NOT state.is_own(allocs);
END $$;

CREATE FUNCTION api.mirror_services(OUT key text, OUT modify_index bigint)
RETURNS SETOF record LANGUAGE sql STABLE AS $$
    SELECT s.namespace || '.' || s.id, s.modify_index FROM state.services AS s
$$;

CREATE FUNCTION api.mirror_drop_services(held jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM state.services AS s USING jsonb_each(held) AS h
     WHERE s.namespace = split_part(h.key, '.', 1) AND s.id = substring(h.key FROM '\.(.*)')
       AND s.modify_index = h.value::bigint;
END $$;
COMMENT ON FUNCTION api.mirror_drop_services IS
    'Deletes services. `held` maps each one''s key to its index, and one that has changed since is '
    'kept.';

CREATE FUNCTION api.mirror_namespaces(listed jsonb, OUT changed boolean) LANGUAGE plpgsql AS $$
DECLARE
    wanted jsonb := (SELECT coalesce(jsonb_object_agg(n->>'Name', jsonb_build_object('Verbatim', n)), '{}')
                       FROM jsonb_array_elements(listed) AS n);
BEGIN
    changed := wanted <> (SELECT coalesce(jsonb_object_agg(name, document), '{}') FROM state.namespaces
                           WHERE name <> 'default' OR wanted ? 'default');
    IF changed THEN
        -- One with another CreateIndex was deleted and made again since the last look.
        DELETE FROM state.namespaces
         WHERE name <> 'default'
           AND (NOT wanted ? name
                OR state.nomad_create_index(document) <> state.nomad_create_index(wanted->name));

        -- A namespace whose deleted namesake is still being archived waits for a later call, to
        -- keep this one short.
        INSERT INTO state.namespaces AS n (name, document)
        SELECT * FROM jsonb_each(wanted)
         WHERE NOT EXISTS (SELECT FROM state.deleted_namespaces WHERE name = key AND is_moving)
            ON CONFLICT (name) DO UPDATE SET document = excluded.document
         WHERE n.document <> excluded.document;
        PERFORM state.return_from_archives(name, state.nomad_create_index(document))
           FROM state.namespaces WHERE name IN (SELECT name FROM state.deleted_namespaces);
    END IF;
END $$;

CREATE FUNCTION api.token_is_ours(digest text, OUT ours boolean) LANGUAGE plpgsql STABLE AS $$
BEGIN
    ours := EXISTS (SELECT FROM state.tokens WHERE secret_digest = decode(digest, 'hex'));
END $$;

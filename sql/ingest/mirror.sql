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
    -- If this is lost, the mirror only reads some events again.
    SET LOCAL synchronous_commit = off;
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

CREATE FUNCTION api.mirror_drop_allocs(ids uuid[], OUT taken integer) LANGUAGE plpgsql AS $$
DECLARE
    bytes bigint := 0;
BEGIN
    taken := 0;
    WHILE taken < least(cardinality(ids), state.step_rows()) AND bytes < state.step_bytes() LOOP
        taken := taken + 1;
        bytes := bytes + coalesce((SELECT state.alloc_bytes(document, details, task_states)
                                     FROM state.allocs WHERE id = ids[taken]), 0);
    END LOOP;
    PERFORM state.begin_step();
    DELETE FROM state.allocs WHERE id = ANY (ids[:taken]) AND NOT state.is_own(allocs);
END $$;
COMMENT ON FUNCTION api.mirror_drop_allocs IS
    'Deletes as many of the first allocations as a step has room for, and tells how many of `ids` '
    'it has `taken`.';

CREATE FUNCTION api.mirror_services(OUT key text, OUT modify_index bigint)
RETURNS SETOF record LANGUAGE sql STABLE AS $$
    SELECT s.namespace || '.' || s.id, s.modify_index FROM state.services AS s
$$;

CREATE FUNCTION api.mirror_drop_services(held jsonb) RETURNS void LANGUAGE plpgsql
SET enable_hashjoin = off SET enable_mergejoin = off AS $$
BEGIN
    PERFORM state.begin_step();
    DELETE FROM state.services AS s USING jsonb_each(held) AS h
     WHERE s.namespace = split_part(h.key, '.', 1) AND s.id = substring(h.key FROM '\.(.*)')
       AND s.modify_index = h.value::bigint;
END $$;
COMMENT ON FUNCTION api.mirror_drop_services IS
    'Deletes a step''s worth of services. `held` maps each one''s key to its index, and one that has '
    'changed since is kept.';

CREATE FUNCTION api.mirror_namespaces(listed jsonb, OUT more boolean) LANGUAGE plpgsql AS $$
DECLARE
    wanted jsonb := (SELECT coalesce(jsonb_object_agg(n->>'Name', jsonb_build_object('Verbatim', n)), '{}')
                       FROM jsonb_array_elements(listed) AS n);
    -- One with another CreateIndex was deleted and made again since the last look.
    ended text := (SELECT name FROM state.namespaces
                    WHERE name <> 'default'
                      AND (NOT wanted ? name
                           OR state.nomad_create_index(document) <> state.nomad_create_index(wanted->name))
                    LIMIT 1);
    changed text[];
    remade record;
BEGIN
    more := true;
    IF ended IS NOT NULL THEN
        PERFORM state.begin_step();
        DELETE FROM state.namespaces WHERE name = ended;
        RETURN;
    END IF;

    -- A namespace whose deleted namesake is still being archived waits for a later comparison.
    changed := ARRAY(
        SELECT key
          FROM (SELECT key, sum(pg_column_size(value)) OVER (ORDER BY key) - pg_column_size(value)
                  FROM jsonb_each(wanted) LEFT JOIN state.namespaces AS n ON n.name = key
                 WHERE n.document IS DISTINCT FROM value
                   AND NOT EXISTS (SELECT FROM state.deleted_namespaces WHERE name = key AND is_moving)
               ) AS differing (key, bytes_before)
         WHERE bytes_before < state.step_bytes() ORDER BY key LIMIT state.step_rows());
    IF changed <> '{}' THEN
        PERFORM state.begin_step();
        INSERT INTO state.namespaces (name, document) SELECT key, wanted->key FROM unnest(changed) AS key
            ON CONFLICT (name) DO UPDATE SET document = excluded.document;
        RETURN;
    END IF;

    FOR remade IN SELECT name, state.nomad_create_index(document) AS born FROM state.namespaces
                   WHERE name IN (SELECT name FROM state.deleted_namespaces)
    LOOP
        PERFORM state.return_from_archives(remade.name, remade.born);
    END LOOP;
    more := false;
END $$;
COMMENT ON FUNCTION api.mirror_namespaces IS
    'Takes a step towards having exactly the `listed` namespaces. Call again while `more`.';

CREATE FUNCTION api.token_is_ours(digest text, OUT ours boolean) LANGUAGE plpgsql STABLE AS $$
BEGIN
    ours := EXISTS (SELECT FROM state.tokens WHERE secret_digest = decode(digest, 'hex'));
END $$;

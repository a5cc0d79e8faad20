-- Reading, writing and deleting namespaces.

CALL state.serve_table('namespaces', 'stamp_columns');

CREATE FUNCTION state.namespace_json(n state.namespaces) RETURNS json LANGUAGE sql STABLE
RETURN coalesce((n.document->'Verbatim')::json, json_build_object(
    'Capabilities', n.document->'Capabilities', 'ConsulConfiguration', NULL,
    'CreateIndex', n.create_index, 'Description', coalesce(n.document->>'Description', ''),
    'Hash', state.content_hash(jsonb_build_array(
        n.name, coalesce(n.document->>'Description', ''), n.document->'Capabilities',
        n.document->'Meta')),
    'Meta', n.document->'Meta', 'ModifyIndex', n.modify_index, 'Name', n.name,
    'NodePoolConfiguration', NULL, 'Quota', '', 'VaultConfiguration', NULL));
COMMENT ON FUNCTION state.namespace_json IS
    'A namespace as it is sent. One that an import made has an empty document, and a mirrored one '
    'has Nomad''s own.';

CREATE FUNCTION api.namespace_list(q api.listing) RETURNS SETOF api.listed
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NEXT state.list_head(state.table_index('namespaces'));
    RETURN QUERY
    SELECT 0::bigint, n.name, json_build_object('Name', n.name)::text, state.namespace_json(n)::text
      FROM state.namespaces AS n
     WHERE starts_with(n.name, q.prefix)
     ORDER BY n.name;
END $$;

CREATE FUNCTION api.namespace_get(wanted text, OUT index bigint, OUT body json)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT coalesce((n.document#>'{Verbatim,ModifyIndex}')::bigint,
                    least(n.modify_index, state.table_index('namespaces'))),
           state.namespace_json(n)
      INTO index, body
      FROM state.namespaces AS n
     WHERE n.name = wanted;
    index := coalesce(index, state.table_index('namespaces'));
END $$;

CREATE FUNCTION api.namespace_put(given jsonb, OUT index bigint) LANGUAGE plpgsql AS $$
BEGIN
    index := state.write_index();
    INSERT INTO state.namespaces (name, document)
    VALUES (given->>'Name',
            jsonb_build_object('Description', given->'Description', 'Meta', given->'Meta',
                               'Capabilities', given->'Capabilities'))
        ON CONFLICT (name) DO UPDATE SET document = excluded.document;
END $$;

CREATE FUNCTION state.require_idle(doomed text, place text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    heading text := format('namespace "%s" has non-terminal jobs%s', doomed, place);
BEGIN
    IF EXISTS (SELECT FROM state.busy_namespaces WHERE name = doomed) THEN
        PERFORM state.fail(409, format('%s: allocation %s has not finished', heading, a.id))
           FROM state.allocs AS a
          WHERE a.namespace = doomed AND state.is_own(a) AND NOT state.has_finished(a.client_status);
    END IF;
    PERFORM state.fail(409, format('%s: job %s is not dead', heading, to_json(job_id)))
       FROM state.job_states WHERE namespace = doomed AND status <> 'dead';
    PERFORM state.fail(409, format('namespace "%s" contains at least one variable', doomed))
       FROM state.variables WHERE namespace = doomed;
END $$;
COMMENT ON FUNCTION state.require_idle IS
    'Fails if the namespace has an unfinished allocation of allocd''s own, a job that is not dead, '
    'or a variable. It reads none of their rows unless it fails.';

CREATE FUNCTION api.namespace_delete(doomed text, region text, OUT index bigint)
LANGUAGE plpgsql AS $$
DECLARE
    place text := format(' in regions: [%s]', region);
BEGIN
    IF doomed = 'default' THEN
        PERFORM state.fail(400, 'can not delete default namespace');
    END IF;

    -- Check before taking the counter, since imported allocations may be many. The deletion's
    -- trigger checks allocd's own again.
    IF EXISTS (SELECT FROM state.namespaces WHERE name = doomed) THEN
        PERFORM state.fail(409, format('namespace "%s" has non-terminal jobs%s: '
                                       'allocation %s has not finished', doomed, place, a.id))
           FROM state.allocs AS a
          WHERE a.namespace = doomed AND NOT state.is_own(a) AND NOT state.has_finished(a.client_status);
        PERFORM state.require_idle(doomed, place);
    END IF;

    index := state.write_index();
    DELETE FROM state.namespaces WHERE name = doomed;
    IF NOT FOUND THEN
        PERFORM state.fail(404, 'namespace not found');
    END IF;
END $$;
COMMENT ON FUNCTION api.namespace_delete IS 'Its records go to an archive: see deleted_namespaces.sql.';

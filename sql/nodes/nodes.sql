-- Nodes: the trigger that derives a row's columns from its document, and reading them.

CREATE FUNCTION state.prepare_node() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.document := state.stamp(NEW.document, OLD.document, false);
    NEW.id := NEW.document->>'ID';
    NEW.status := NEW.document->>'Status';
    NEW.create_index := NEW.document->'CreateIndex';
    NEW.modify_index := NEW.document->'ModifyIndex';
    RETURN NEW;
END $$;

CALL state.serve_table('nodes', 'prepare_node');

CREATE FUNCTION state.with_node_event(document jsonb, status text, message text) RETURNS jsonb
LANGUAGE sql VOLATILE
RETURN document || jsonb_build_object(
    'Status', status, 'StatusUpdatedAt', state.now_ns() / 1000000000,
    'Events', jsonb_path_query_array(
        coalesce(nullif(document->'Events', 'null'), '[]') || jsonb_build_object(
            'CreateIndex', state.write_index(), 'Details', NULL, 'Message', message,
            'Subsystem', 'Cluster', 'Timestamp', date_trunc('second', now())),
        '$[last - 9 to last]'));

CREATE FUNCTION state.alloc_of_node(node uuid, alloc uuid) RETURNS state.allocs
LANGUAGE plpgsql STABLE AS $$
DECLARE
    own state.allocs := (SELECT a FROM state.allocs AS a WHERE a.id = alloc);
BEGIN
    IF own.node_id IS DISTINCT FROM node::text OR NOT state.is_own(own) THEN
        PERFORM state.fail(403, 'Permission denied');
    END IF;
    RETURN own;
END $$;
COMMENT ON FUNCTION state.alloc_of_node IS
    'The allocation, if that node runs it. Otherwise fails with 403.';

CREATE FUNCTION api.node_get(wanted uuid, OUT index bigint, OUT body text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT n.modify_index, n.document INTO index, body FROM state.nodes AS n WHERE n.id = wanted;
    index := coalesce(index, state.table_index('nodes'));
END $$;

CREATE FUNCTION state.node_stub(d jsonb, options jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN (SELECT jsonb_object_agg(name, d->name)
          FROM unnest('{CreateIndex, Datacenter, Drain, Drivers, HostVolumes, ID, LastDrain,
                        ModifyIndex, Name, NodeClass, NodePool, SchedulingEligibility, Status,
                        StatusDescription}'::text[]
                      || CASE WHEN options ? 'resources'
                              THEN '{NodeResources, ReservedResources}'::text[] END) AS name)
       || jsonb_build_object('Address', d#>'{Attributes,unique.network.ip-address}',
                             'Version', d#>'{Attributes,nomad.version}')
       || CASE WHEN options ? 'os' THEN jsonb_build_object(
                   'Attributes', jsonb_build_object('os.name', d#>'{Attributes,os.name}'))
               ELSE '{}' END;

CREATE FUNCTION api.node_list(q api.listing) RETURNS SETOF api.listed LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NEXT state.list_head(state.table_index('nodes'));
    RETURN QUERY EXECUTE format($query$
        SELECT 0::bigint, id::text COLLATE "C", CASE WHEN $1.with_records THEN document::text END,
               state.node_stub(document, $1.options)::text
          FROM state.nodes
         WHERE state.id_starts_with(id, $1.prefix)
           AND ($1.start = '' OR id::text COLLATE "C" %s $1.start)
         ORDER BY id %s LIMIT $1.most_rows
    $query$, state.onwards(q), state.direction(q)) USING q;
END $$;

CREATE FUNCTION api.node_alloc_list(q api.listing) RETURNS SETOF api.listed
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NEXT state.list_head(state.table_index('allocs'));
    RETURN QUERY EXECUTE format($query$
        SELECT 0::bigint, a.id::text COLLATE "C", NULL::text,
               state.alloc_json(a, (SELECT document FROM state.job_copies WHERE id = a.job_copy))
          FROM state.allocs AS a
         WHERE a.node_id = $1.options->>'node' AND state.in_namespaces($1.namespaces, a.namespace)
           AND state.id_starts_with(a.id, $1.prefix)
           AND ($1.start = '' OR a.id::text COLLATE "C" %s $1.start)
         ORDER BY a.id %s LIMIT $1.most_rows
    $query$, state.onwards(q), state.direction(q)) USING q;
END $$;

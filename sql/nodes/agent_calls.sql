-- The functions behind an agent's calls (docs/developing/node-protocol.md): registration,
-- heartbeats, fetching allocations and reporting on them. The worker has already checked that the
-- caller is the node that it names.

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

CREATE FUNCTION state.with_node_event(document jsonb, status text, message text) RETURNS jsonb
LANGUAGE sql VOLATILE
RETURN document || jsonb_build_object(
    'Status', status, 'StatusUpdatedAt', state.now_ns() / 1000000000,
    'Events', jsonb_path_query_array(
        coalesce(nullif(document->'Events', 'null'), '[]') || jsonb_build_object(
            'CreateIndex', state.write_index(), 'Details', NULL, 'Message', message,
            'Subsystem', 'Cluster', 'Timestamp', date_trunc('second', now())),
        '$[last - 9 to last]'));

CREATE FUNCTION state.is_late(expires_at timestamptz, ttl bigint) RETURNS boolean LANGUAGE sql STABLE
RETURN expires_at < now() + ttl / 2000 * interval '1 us';
COMMENT ON FUNCTION state.is_late IS 'Whether half of a node''s TTL has passed without a heartbeat.';

CREATE FUNCTION api.node_heartbeat(node uuid, ttl bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- The counter is locked before the heartbeat's row, in the same order as in api.nodes_expire.
    IF EXISTS (SELECT FROM state.nodes WHERE id = node AND status = 'down') THEN
        UPDATE state.nodes
           SET document = state.with_node_event(document, 'ready', 'Node reregistered by heartbeat')
         WHERE id = node AND status = 'down';
    END IF;
    INSERT INTO state.heartbeats AS h VALUES (node, clock_timestamp() + ttl / 1000 * interval '1 us')
        ON CONFLICT (node_id) DO UPDATE
       SET expires_at = excluded.expires_at,
           unsteady_until = CASE WHEN state.is_late(h.expires_at, ttl)
                                 THEN excluded.expires_at ELSE h.unsteady_until END;
    PERFORM state.commit_upkeep_locally();
END $$;

CREATE FUNCTION api.node_register(node jsonb, digest text, sealed text, ttl bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    wanted uuid := node->>'ID';
    known state.nodes;
BEGIN
    PERFORM state.write_index();
    IF state.is_mirror() THEN
        PERFORM state.fail(409, 'this database mirrors Nomad, and runs nothing itself');
    END IF;
    SELECT * INTO known FROM state.nodes WHERE id = wanted OR secret_digest = decode(digest, 'hex');
    IF NOT FOUND THEN
        INSERT INTO state.nodes (document, secret_digest, sealed_secret)
        VALUES (state.with_node_event(node, 'ready', 'Node registered'), decode(digest, 'hex'),
                sealed);
    ELSIF (known.id, known.secret_digest) <> (wanted, decode(digest, 'hex')) THEN
        PERFORM state.fail(403, 'node secret ID does not match');
    ELSE
        UPDATE state.nodes
           SET document = state.with_node_event(
                   node || jsonb_build_object('Events', known.document->'Events'), 'ready',
                   'Node re-registered')
         WHERE id = wanted;
    END IF;
    PERFORM api.node_heartbeat(wanted, ttl);
END $$;

CREATE FUNCTION api.nodes_expire(ttl bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    IF NOT EXISTS (SELECT FROM state.nodes WHERE status = 'ready')
       OR NOT pg_try_advisory_xact_lock('state.heartbeats'::regclass::integer, 0) THEN
        RETURN;
    END IF;

    -- If no worker has checked lately, none was taking heartbeats either. That silence is not the
    -- nodes' fault, so each gets a new TTL.
    IF (SELECT looked_at FROM state.heartbeat_watch) < moment - interval '2.5 s' THEN
        UPDATE state.heartbeats
           SET expires_at = greatest(expires_at, moment + ttl / 1000 * interval '1 us')
          FROM state.nodes WHERE id = node_id AND status = 'ready';
    ELSIF EXISTS (SELECT FROM state.nodes JOIN state.heartbeats ON node_id = id
                   WHERE status = 'ready' AND expires_at < moment) THEN
        UPDATE state.nodes
           SET document = state.with_node_event(document, 'down', 'Node heartbeat missed')
          FROM state.heartbeats
         WHERE node_id = id AND status = 'ready' AND expires_at < moment;
    END IF;
    UPDATE state.heartbeat_watch SET looked_at = moment;
    PERFORM state.commit_upkeep_locally();
END $$;

CREATE FUNCTION state.require_ready(node uuid) RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM state.fail(409, 'this node is down until its next heartbeat')
       FROM state.nodes WHERE id = node AND status = 'down';
END $$;
COMMENT ON FUNCTION state.require_ready IS
    'Fails for a node that is down. It must not learn that its allocations are lost, since its '
    'next heartbeat may undo that.';

CREATE FUNCTION api.node_watch(node uuid, OUT index bigint, OUT body json)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM state.require_ready(node);
    index := greatest(state.table_index('allocs'), (SELECT max(first_after) FROM state.index_gaps));
    SELECT coalesce(json_object_agg(id, document->'AllocModifyIndex'), '{}') INTO body
      FROM state.allocs WHERE node_id = node::text AND state.is_own(allocs);
END $$;

CREATE FUNCTION api.node_batch(node uuid, ids uuid[], OUT index bigint, OUT body text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM state.require_ready(node);
    PERFORM state.fail(403, 'Permission denied')
       FROM state.allocs WHERE id = ANY (ids) AND (node_id <> node::text OR NOT state.is_own(allocs));
    SELECT coalesce(max(a.modify_index), 1),
           concat('[', string_agg(state.alloc_json(a, j.document), ',' ORDER BY place), ']')
      INTO index, body
      FROM unnest(ids) WITH ORDINALITY AS wanted (id, place)
      JOIN state.allocs AS a ON a.id = wanted.id
      JOIN state.job_copies AS j ON j.id = a.job_copy;
END $$;

CREATE FUNCTION state.with_report(document jsonb, report jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
BEGIN
    document := document || jsonb_build_object('TaskStates', (
        SELECT jsonb_object_agg(key, value || jsonb_build_object(
                   'Events', jsonb_path_query_array(nullif(value->'Events', 'null'),
                                                    '$[last - 9 to last]')))
          FROM jsonb_each(nullif(report->'TaskStates', 'null'))));
    IF report->'NetworkStatus' <> 'null' THEN
        document := document || jsonb_build_object('NetworkStatus', report->'NetworkStatus');
    END IF;
    IF state.has_finished(document->>'ClientStatus') THEN
        RETURN document;
    END IF;
    IF report#>'{DeploymentStatus,Healthy}' <> 'null' AND NOT document ? 'DeploymentStatus' THEN
        document := document || jsonb_build_object(
            'DeploymentStatus', report->'DeploymentStatus'
            || jsonb_build_object('Canary', false, 'ModifyIndex', state.write_index()));
    END IF;
    RETURN document || jsonb_build_object('ClientStatus', report->'ClientStatus',
                                          'ClientDescription', report->'ClientDescription');
END $$;
COMMENT ON FUNCTION state.with_report IS
    'An allocation''s document with its agent''s report applied. A finished allocation keeps its '
    'status.';

CREATE FUNCTION state.replace_services(node uuid, reports jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    wanted jsonb := (
        SELECT coalesce(jsonb_object_agg(service->>'ID', service || jsonb_build_object(
                   'AllocID', a.id, 'Namespace', a.namespace, 'JobID', a.job_id, 'NodeID', node,
                   'Datacenter', (SELECT document->'Datacenter' FROM state.nodes WHERE id = node),
                   'Tags', coalesce(nullif(service->'Tags', 'null'), '[]'))), '{}')
          FROM jsonb_each(reports) AS r
          JOIN state.allocs AS a ON a.id = r.key::uuid,
               jsonb_array_elements(nullif(r.value->'Services', 'null')) AS service
         WHERE NOT state.has_finished(a.client_status));
BEGIN
    DELETE FROM state.services
     WHERE alloc_id = ANY (ARRAY(SELECT jsonb_object_keys(reports)::uuid)) AND NOT wanted ? id;
    INSERT INTO state.services AS s (document) SELECT value FROM jsonb_each(wanted)
        ON CONFLICT (namespace, id) DO UPDATE SET document = excluded.document
     WHERE s.document - '{CreateIndex, ModifyIndex}'::text[]
           <> excluded.document - '{CreateIndex, ModifyIndex}'::text[];
END $$;

CREATE FUNCTION state.store_report(node uuid, reports jsonb, OUT index bigint)
LANGUAGE plpgsql AS $$
DECLARE
    started uuid[] := ARRAY(SELECT key::uuid FROM jsonb_each(reports)
                             WHERE value->'Prepared' = 'true' OR value->>'ClientStatus' = 'running');
BEGIN
    index := state.take_indexes(1);
    PERFORM state.fail(403, 'Permission denied')
       FROM jsonb_object_keys(reports) AS key JOIN state.allocs ON id = key::uuid
      WHERE node_id <> node::text OR NOT state.is_own(allocs);

    UPDATE state.allocs AS a SET document = changed.document
      FROM (SELECT o.id, state.with_report(o.document, r.value) AS document
              FROM jsonb_each(reports) AS r JOIN state.allocs AS o ON o.id = r.key::uuid
            OFFSET 0) AS changed
     WHERE a.id = changed.id AND state.whole(a.document, '{}', a.task_states) <> changed.document;

    -- The allocation keeps ten events of a task, and the report may have more.
    PERFORM state.record_events(a.id, a.namespace, a.job_id, r.value->'TaskStates')
       FROM jsonb_each(reports) AS r JOIN state.allocs AS a ON a.id = r.key::uuid
      WHERE r.value @? '$.TaskStates.*.Events[10]';
    PERFORM state.replace_services(node, reports);
    PERFORM state.close_handovers(started), state.confirm_losses(started);
END $$;
COMMENT ON FUNCTION state.store_report IS
    'Applies one node''s report, which is an object keyed by the ids of its allocations.';

CREATE FUNCTION api.nodes_report(nodes uuid[], reports jsonb)
RETURNS TABLE (index bigint) LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1 .. cardinality(nodes) LOOP
        index := CASE WHEN reports->(i - 1) <> 'null'
                      THEN state.store_report(nodes[i], reports->(i - 1)) END;
        RETURN NEXT;
    END LOOP;
END $$;
COMMENT ON FUNCTION api.nodes_report IS 'A row for each node; NULL where its report is null.';

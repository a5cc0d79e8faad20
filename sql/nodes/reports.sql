-- Storing what agents report of their allocations. One step takes the updates of several nodes. The
-- worker has checked each update, given it its NodeID, and cut its events to the last ten; if there
-- were more, `AllStates` has them all.

CREATE TYPE api.report AS (
    id             uuid,
    is_foreign     boolean, -- the allocation is another node's
    client_status  text,
    description    jsonb,
    health         jsonb,   -- NULL until it is decided
    network        jsonb,
    task_states    text,
    passing_events jsonb,   -- for state.record_passing_events; NULL if there are no more than ten
    services       jsonb,   -- by id; NULL if they are as stored
    is_first_start boolean  -- it closes a handover or confirms a loss
);

CREATE FUNCTION state.reported_members(document jsonb, client_status text, r api.report, index bigint)
RETURNS jsonb LANGUAGE sql STABLE
RETURN CASE WHEN r.network IS NULL THEN '{}' ELSE jsonb_build_object('NetworkStatus', r.network) END
       || CASE WHEN state.has_finished(client_status) THEN '{}'
               ELSE jsonb_build_object('ClientStatus', r.client_status, 'ClientDescription', r.description)
                    || CASE WHEN r.health IS NULL OR document ? 'DeploymentStatus' THEN '{}'
                            ELSE jsonb_build_object('DeploymentStatus', r.health || jsonb_build_object(
                                     'Canary', false, 'ModifyIndex', index)) END END;
COMMENT ON FUNCTION state.reported_members IS
    'What a report sets in a document. A finished allocation keeps its status, and health is decided '
    'once.';

CREATE FUNCTION state.changes_row(a state.allocs, r api.report) RETURNS boolean LANGUAGE sql STABLE
RETURN NOT state.has_finished(a.client_status)
       AND (a.client_status <> r.client_status
            OR r.health IS NOT NULL AND NOT a.document ? 'DeploymentStatus'
            OR a.document->'ClientDescription' IS DISTINCT FROM r.description)
       OR a.task_states IS DISTINCT FROM r.task_states
       OR r.network IS NOT NULL AND a.document->'NetworkStatus' IS DISTINCT FROM r.network;

CREATE FUNCTION state.changed_services(alloc uuid, namespace text, job text, node uuid, reported jsonb)
RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN nullif(
        (SELECT coalesce(jsonb_object_agg(service->>'ID', service || jsonb_build_object(
                    'AllocID', alloc, 'Namespace', namespace, 'JobID', job, 'NodeID', node,
                    'Datacenter', (SELECT document->'Datacenter' FROM state.nodes WHERE id = node),
                    'Tags', coalesce(nullif(service->'Tags', 'null'), '[]'))), '{}')
           FROM jsonb_array_elements(reported) AS service),
        (SELECT coalesce(jsonb_object_agg(id, document - '{CreateIndex, ModifyIndex}'::text[]), '{}')
           FROM state.services WHERE alloc_id = alloc));
END $$;
COMMENT ON FUNCTION state.changed_services IS
    'An allocation''s reported services as they are to be stored, by id. NULL if they already are.';

CREATE FUNCTION state.news_in(updates jsonb) RETURNS api.report[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT r
          FROM jsonb_to_recordset(updates)
               AS u ("ID" uuid, "NodeID" text, "ClientStatus" text, "ClientDescription" jsonb,
                     "DeploymentStatus" jsonb, "NetworkStatus" jsonb, "TaskStates" jsonb,
                     "AllStates" jsonb, "Services" jsonb, "Prepared" boolean),
               LATERAL (SELECT * FROM state.allocs WHERE id = "ID" OFFSET 0) AS a,
               LATERAL (SELECT ROW(
                   a.id, a.node_id <> "NodeID" OR NOT state.is_own(a), "ClientStatus", "ClientDescription",
                   CASE WHEN "DeploymentStatus"->'Healthy' <> 'null' THEN "DeploymentStatus" END,
                   "NetworkStatus", coalesce("TaskStates"::text, 'null'),
                   CASE WHEN "AllStates" IS NOT NULL
                        THEN jsonb_build_object('ID', a.id, 'TaskStates', "AllStates") END,
                   CASE WHEN NOT state.has_finished(a.client_status) AND NOT state.has_finished("ClientStatus")
                             AND ("Services" <> '[]'
                                  OR EXISTS (SELECT FROM state.services WHERE alloc_id = a.id OFFSET 0))
                        THEN state.changed_services(a.id, a.namespace, a.job_id, "NodeID"::uuid, "Services")
                   END,
                   ("Prepared" OR "ClientStatus" = 'running')
                   AND (EXISTS (SELECT FROM state.handovers WHERE alloc_id = a.id OFFSET 0)
                        OR EXISTS (SELECT FROM state.losses_ended_by(a))))::api.report
                   OFFSET 0) AS made (r)
         WHERE (r).is_foreign OR state.changes_row(a, r) OR (r).services IS NOT NULL OR (r).is_first_start
            OR (r).passing_events IS NOT NULL AND state.has_new_events(ARRAY[(r).passing_events]));
END $$;
COMMENT ON FUNCTION state.news_in IS 'Those of the updates that would change anything, or are foreign.';

CREATE FUNCTION state.replace_services(reports api.report[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ids uuid[];
    wanted jsonb;
BEGIN
    SELECT array_agg(DISTINCT r.id), coalesce(jsonb_object_agg(key, value) FILTER (WHERE key IS NOT NULL), '{}')
      INTO ids, wanted
      FROM unnest(reports) AS r LEFT JOIN jsonb_each(r.services) ON true
     WHERE r.services IS NOT NULL
       AND (SELECT NOT state.has_finished(client_status) FROM state.allocs WHERE id = r.id);
    DELETE FROM state.services WHERE alloc_id = ANY (ids) AND NOT wanted ? id;
    INSERT INTO state.services AS s (document) SELECT value FROM jsonb_each(wanted)
        ON CONFLICT (namespace, id) DO UPDATE SET document = excluded.document
     WHERE s.document - '{CreateIndex, ModifyIndex}'::text[]
           <> excluded.document - '{CreateIndex, ModifyIndex}'::text[];
END $$;

CREATE FUNCTION api.nodes_report(updates jsonb, OUT index bigint) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    reports api.report[] := state.news_in(updates);
    ids uuid[];
    started uuid[];
    passing jsonb[];
    has_foreign boolean;
    has_services boolean;
    stamps jsonb;
BEGIN
    SELECT array_agg(id), array_agg(id) FILTER (WHERE is_first_start),
           array_agg(passing_events) FILTER (WHERE passing_events IS NOT NULL),
           bool_or(is_foreign), bool_or(services IS NOT NULL)
      INTO ids, started, passing, has_foreign, has_services FROM unnest(reports);
    IF has_foreign THEN
        PERFORM state.fail(403, 'Permission denied');
    ELSIF ids IS NULL THEN
        index := state.table_index('allocs');
        RETURN;
    END IF;

    index := state.begin_step();
    stamps := jsonb_build_object('ModifyIndex', index, 'ModifyTime', state.now_ns());
    IF passing IS NOT NULL THEN
        PERFORM state.record_passing_events(passing);
    END IF;
    UPDATE state.allocs AS a
       SET document = a.document || (state.reported_members(a.document, a.client_status, r, index) || stamps),
           modify_index = index,
           task_states = CASE WHEN a.task_states = r.task_states THEN a.task_states ELSE r.task_states END
      FROM unnest(reports) AS r
     WHERE a.id = ANY (ids) AND a.id = r.id AND state.changes_row(a, r);
    IF has_services THEN
        PERFORM state.replace_services(reports);
    END IF;
    IF started IS NOT NULL THEN
        PERFORM state.close_handovers(started), state.confirm_losses(started);
    END IF;
END $$;
COMMENT ON FUNCTION api.nodes_report IS
    'One step: stores updates of different allocations. If none changes anything, it takes no counter.';

CREATE FUNCTION api.nodes_check_report(nodes uuid[], ids uuid[]) RETURNS void LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM state.fail(403, 'Permission denied')
       FROM unnest(nodes, ids) AS reported (node, alloc)
      WHERE (SELECT node_id <> node::text OR NOT state.is_own(a) FROM state.allocs AS a WHERE id = alloc);
END $$;
COMMENT ON FUNCTION api.nodes_check_report IS
    'Before updates that take several steps: fails if one of the allocations is not its node''s.';

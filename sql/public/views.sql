-- The stable views. A column may be added at the end; none is ever removed, renamed or retyped.
-- A deleted namespace's records are stored under a name such as `prod~3`: see deleted_namespaces.sql.

CREATE OR REPLACE VIEW allocd.allocations AS
SELECT id,
       split_part(namespace, '~', 1) AS namespace,
       job_id,
       nullif(job_type, '') AS job_type,
       job_version,
       task_group,
       nullif(name, '') AS name,
       nullif(node_id, '')::uuid AS node_id,
       document->>'NodeName' AS node_name,
       state.client_status(client_status) AS client_status,
       document->>'ClientDescription' AS client_description,
       state.desired_status(desired_status) AS desired_status,
       document->>'DesiredDescription' AS desired_description,
       coalesce(document#>'{DesiredTransition,Migrate}' = 'true', false) AS stop_requested,
       nullif(eval_id, '')::uuid AS eval_id,
       nullif(deployment_id, '')::uuid AS deployment_id,
       (document->>'PreviousAllocation')::uuid AS previous_id,
       (document->>'NextAllocation')::uuid AS next_id,
       state.known_time(state.to_timestamp(greatest(create_time, 0)), now()) AS created_at,
       state.known_time(state.to_timestamp(greatest(modify_time, 0)), now()) AS modified_at,
       create_index,
       modify_index,
       imported,
       substring(namespace FROM '.*~.*') AS archive
  FROM state.allocs;
COMMENT ON VIEW allocd.allocations IS 'One row for each allocation that the API serves.';
COMMENT ON COLUMN allocd.allocations.stop_requested IS
    'Someone asked to stop it: DesiredTransition.Migrate.';
COMMENT ON COLUMN allocd.allocations.archive IS
    'NULL, unless its namespace was deleted: then a name for that one alone, such as prod~3.';
COMMENT ON COLUMN allocd.allocations.imported IS 'A record from Nomad, which allocd does not run.';

CREATE OR REPLACE VIEW allocd.audit AS
SELECT id, at, accessor_id, token_name, source, action, split_part(namespace, '~', 1) AS namespace, job_id,
       alloc_id AS allocation_id, node_id, task, detail, allowed, outcome,
       substring(namespace FROM '.*~.*') AS archive
  FROM state.audit;

COMMENT ON VIEW allocd.audit IS
    'Each stop, restart, signal, gc, exec and snapshot, allowed or refused.';
COMMENT ON COLUMN allocd.audit.allowed IS 'NULL if it went to a mirrored Nomad, whose answer is unknown.';
COMMENT ON COLUMN allocd.audit.source IS 'The client''s address, or the role that called from SQL.';
COMMENT ON COLUMN allocd.audit.detail IS 'The command of an exec, or the name of a signal.';

CREATE OR REPLACE VIEW allocd.allocation_history AS
SELECT id, alloc_id, changed_at, split_part(namespace, '~', 1) AS namespace,
       job_id, job_version, task_group, name, node_id,
       client_status, desired_status, event = 'AllocationDeleted' AS gone, cpu AS cpu_mhz, memory_mb,
       created_at, modify_index, recorded_at, ended_at, substring(namespace FROM '.*~.*') AS archive
  FROM state.alloc_states
 -- The planner would take a plain >= to hide two rows in three, and read its whole index.
 WHERE nullif(replaced_at >= (SELECT recorded_at FROM state.history_horizon), false) IS NOT NULL;

COMMENT ON VIEW allocd.allocation_history IS 'Each state of each allocation, collected or not.';
COMMENT ON COLUMN allocd.allocation_history.id IS 'Orders the states.';
COMMENT ON COLUMN allocd.allocation_history.changed_at IS
    'When the state began: its ModifyTime, or else the last time that its record tells of, or NULL.';
COMMENT ON COLUMN allocd.allocation_history.ended_at IS 'When the next began, or infinity.';
COMMENT ON COLUMN allocd.allocation_history.recorded_at IS
    'When allocd stored it. Retention counts from when it stored the next.';
COMMENT ON COLUMN allocd.allocation_history.gone IS
    'It was collected or purged at this time. The other columns repeat its last known state.';
COMMENT ON COLUMN allocd.allocation_history.cpu_mhz IS
    'Reserved, not used; NULL if no record says. So is memory_mb.';

-- The first branch finds the states that have ended, by the index history_by_moment, and the second
-- the present ones. Given both bounds, the planner uses the index on changed_at for any moment.
CREATE OR REPLACE FUNCTION allocd.allocations_at(moment timestamptz)
RETURNS SETOF allocd.allocation_history LANGUAGE sql STABLE AS $$
    SELECT * FROM allocd.allocation_history
     WHERE ended_at < 'infinity' AND NOT gone
       AND tstzrange(least(coalesce(changed_at, recorded_at), ended_at), ended_at) @> moment
     UNION ALL
    SELECT * FROM allocd.allocation_history
     WHERE ended_at = 'infinity' AND NOT gone AND moment < 'infinity'
       AND (changed_at BETWEEN '-infinity' AND moment OR changed_at IS NULL AND recorded_at <= moment)
$$;
COMMENT ON FUNCTION allocd.allocations_at IS 'The state that each allocation had at that moment.';

CREATE OR REPLACE VIEW allocd.services AS
SELECT id, split_part(namespace, '~', 1) AS namespace, name, alloc_id, document->>'JobID' AS job_id,
       document->>'Datacenter' AS datacenter, document->>'Address' AS address,
       (document->>'Port')::bigint AS port,
       ARRAY(SELECT jsonb_array_elements_text(nullif(document->'Tags', 'null'))) AS tags,
       substring(namespace FROM '.*~.*') AS archive
  FROM state.services AS s
 WHERE NOT withdrawn
   AND NOT EXISTS (SELECT FROM state.allocs
                    WHERE id = s.alloc_id AND state.has_finished(client_status));

COMMENT ON VIEW allocd.services IS 'The service registrations that the API serves.';

CREATE OR REPLACE VIEW allocd.nodes AS
SELECT id, document->>'Name' AS name, status, document->>'Datacenter' AS datacenter,
       document->>'NodePool' AS node_pool, nullif(document->>'NodeClass', '') AS node_class,
       (document#>>'{NodeResources,Cpu,CpuShares}')::bigint AS cpu_mhz,
       (document#>>'{NodeResources,Memory,MemoryMB}')::bigint AS memory_mb,
       to_timestamp((document->>'StatusUpdatedAt')::bigint) AS status_changed_at
  FROM (SELECT id, status, document FROM state.nodes
         UNION ALL
        SELECT id::uuid, document->>'Status', document FROM state.mirrored_records
         WHERE kind = 'nodes') AS n;

COMMENT ON VIEW allocd.nodes IS 'The nodes of allocd''s own agents, or those of the mirrored Nomad.';
COMMENT ON COLUMN allocd.nodes.status IS 'ready or down; in a mirror, any of Nomad''s.';

CREATE OR REPLACE VIEW allocd.job_versions AS
SELECT nomad_namespace AS namespace, job_id, version,
       state.to_timestamp((document->>'SubmitTime')::bigint) AS submitted_at, replaced_at, create_index,
       document->>'Type' AS type, (document->>'Stop')::boolean AS stopped
  FROM state.mirrored_job_versions;

COMMENT ON VIEW allocd.job_versions IS 'Each version of a job that the mirror has seen.';
COMMENT ON COLUMN allocd.job_versions.replaced_at IS
    'When the mirror saw it replaced or gone; NULL for the present one.';
COMMENT ON COLUMN allocd.job_versions.create_index IS
    'Tells a job from a purged one that had its id.';

CREATE OR REPLACE VIEW allocd.history_gaps AS
SELECT id, started_at, ended_at, after_index, last_index, nomad_namespace AS namespace, cause
  FROM state.history_gaps;

COMMENT ON VIEW allocd.history_gaps IS 'The spans in which the mirror may have missed states.';
COMMENT ON COLUMN allocd.history_gaps.ended_at IS 'infinity while it lasts.';
COMMENT ON COLUMN allocd.history_gaps.after_index IS
    'The span in Nomad''s indexes: after this one, and up to last_index.';
COMMENT ON COLUMN allocd.history_gaps.namespace IS 'NULL for all.';

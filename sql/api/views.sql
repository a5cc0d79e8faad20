-- The stable views. A column may be added at the end; none is ever removed, renamed or retyped.

CREATE OR REPLACE VIEW allocd.allocations AS
SELECT id,
       namespace,
       job_id,
       nullif(job_type, '') AS job_type,
       job_version,
       task_group,
       nullif(name, '') AS name,
       nullif(node_id, '')::uuid AS node_id,
       document->>'NodeName' AS node_name,
       client_status,
       document->>'ClientDescription' AS client_description,
       desired_status,
       document->>'DesiredDescription' AS desired_description,
       coalesce(document#>'{DesiredTransition,Migrate}' = 'true', false) AS stop_requested,
       nullif(eval_id, '')::uuid AS eval_id,
       nullif(deployment_id, '')::uuid AS deployment_id,
       (document->>'PreviousAllocation')::uuid AS previous_id,
       (document->>'NextAllocation')::uuid AS next_id,
       state.to_timestamp(create_time) AS created_at,
       state.to_timestamp(modify_time) AS modified_at,
       create_index,
       modify_index,
       imported
  FROM state.allocs;
COMMENT ON VIEW allocd.allocations IS 'One row for each allocation that the API serves.';
COMMENT ON COLUMN allocd.allocations.stop_requested IS
    'Someone asked to stop it: DesiredTransition.Migrate.';
COMMENT ON COLUMN allocd.allocations.imported IS 'A record from Nomad, which allocd does not run.';

CREATE OR REPLACE VIEW allocd.audit AS
SELECT id, at, accessor_id, token_name, source, action, namespace, job_id,
       alloc_id AS allocation_id, node_id, task, detail, allowed, outcome
  FROM state.audit;

COMMENT ON VIEW allocd.audit IS
    'Each stop, restart, signal, gc, exec and snapshot, allowed or refused.';
COMMENT ON COLUMN allocd.audit.source IS 'The client''s address, or the role that called from SQL.';
COMMENT ON COLUMN allocd.audit.detail IS 'The command of an exec, or the name of a signal.';

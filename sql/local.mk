embedded += \
	sql/migrations/0001_allocations.sql \
	sql/migrations/0002_access.sql \
	sql/migrations/0003_scheduling.sql \
	sql/migrations/0004_audit.sql \
	sql/migrations/0005_identities.sql \
	sql/migrations/0006_history.sql \
	sql/migrations/0007_metrics.sql \
	sql/migrations/0008_stub_digests.sql \
	sql/migrations/0009_nodes.sql \
	sql/migrations/0010_signing_keys.sql \
	sql/migrations/0011_restores.sql \
	sql/migrations/0012_deleted_namespaces.sql \
	sql/migrations/0013_task_events.sql \
	sql/migrations/0014_job_sources.sql

# In the order in which they load.
embedded += \
	sql/api/schema.sql \
	sql/api/changes.sql \
	sql/api/listings.sql \
	sql/api/namespaces.sql \
	sql/api/old_records.sql \
	sql/api/allocs.sql \
	sql/api/services.sql \
	sql/api/evals.sql \
	sql/api/ingest.sql \
	sql/api/windows.sql \
	sql/api/alloc_list.sql \
	sql/api/jobs.sql \
	sql/api/nodes.sql \
	sql/api/scheduling.sql \
	sql/api/audit.sql \
	sql/api/relay.sql \
	sql/api/transitions.sql \
	sql/api/job_sources.sql \
	sql/api/job_changes.sql \
	sql/api/node_calls.sql \
	sql/api/losses.sql \
	sql/api/alloc_files.sql \
	sql/api/collection.sql \
	sql/api/tokens.sql \
	sql/api/policies.sql \
	sql/api/access.sql \
	sql/api/identities.sql \
	sql/api/variables.sql \
	sql/api/task_events.sql \
	sql/api/history.sql \
	sql/api/events.sql \
	sql/api/retention.sql \
	sql/api/mirror.sql \
	sql/api/metrics.sql \
	sql/api/deleted_namespaces.sql \
	sql/api/views.sql \
	sql/api/plans.sql \
	sql/api/repairs.sql \
	sql/api/grants.sql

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
	sql/core/schema.sql \
	sql/core/topics.sql \
	sql/core/changes.sql \
	sql/core/origin.sql \
	sql/core/listings.sql \
	sql/acl/namespaces.sql \
	sql/ingest/old_records.sql \
	sql/allocs/status.sql \
	sql/allocs/allocs.sql \
	sql/allocs/services.sql \
	sql/scheduler/evals.sql \
	sql/ingest/merge.sql \
	sql/allocs/range.sql \
	sql/allocs/list.sql \
	sql/jobs/jobs.sql \
	sql/nodes/nodes.sql \
	sql/scheduler/plans.sql \
	sql/acl/audit.sql \
	sql/nodes/relay.sql \
	sql/allocs/transitions.sql \
	sql/jobs/sources.sql \
	sql/jobs/writes.sql \
	sql/nodes/agent_calls.sql \
	sql/nodes/lost_allocs.sql \
	sql/nodes/alloc_files.sql \
	sql/scheduler/gc.sql \
	sql/acl/tokens.sql \
	sql/acl/policies.sql \
	sql/acl/authorize.sql \
	sql/secrets/signing_keys.sql \
	sql/secrets/variables.sql \
	sql/history/task_events.sql \
	sql/history/history.sql \
	sql/history/event_stream.sql \
	sql/history/retention.sql \
	sql/ingest/mirror.sql \
	sql/ops/metrics.sql \
	sql/acl/deleted_namespaces.sql \
	sql/public/views.sql \
	sql/ops/analyze.sql \
	sql/ingest/repairs.sql \
	sql/public/grants.sql

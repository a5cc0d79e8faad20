check_PROGRAMS = unit-tests
unit_tests_LDADD = $(LDADD) $(CRITERION_LIBS)
unit_tests_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/tests/unit -DSAMPLES='"$(abs_srcdir)/tests/samples"'
unit_tests_SOURCES = \
	tests/unit/agent/test_data_migration.c \
	tests/unit/agent/test_disk_queue.c \
	tests/unit/agent/test_drivers.c \
	tests/unit/agent/test_identity_manager.c \
	tests/unit/agent/test_supervisor_formats.c \
	tests/unit/api/test_alloc_get.c \
	tests/unit/api/test_alloc_members.c \
	tests/unit/api/test_deferred_checks.c \
	tests/unit/api/test_routes.c \
	tests/unit/base/test_clock.c \
	tests/unit/base/test_id.c \
	tests/unit/base/test_json.c \
	tests/unit/base/test_json_cost.c \
	tests/unit/base/test_json_text.c \
	tests/unit/base/test_memo.c \
	tests/unit/base/test_settings.c \
	tests/unit/base/test_shared_key.c \
	tests/unit/base/test_text.c \
	tests/unit/db/test_changes.c \
	tests/unit/db/test_counter.c \
	tests/unit/db/test_db.c \
	tests/unit/db/test_migrate.c \
	tests/unit/db/test_origin.c \
	tests/unit/db/test_topics.c \
	tests/unit/fixture.c \
	tests/unit/fixture.h \
	tests/unit/http/test_http.c \
	tests/unit/ingest/test_json_digest.c \
	tests/unit/ingest/test_sorter.c \
	tests/unit/ingest/test_splitter.c \
	tests/unit/model/test_acl.c \
	tests/unit/model/test_alloc.c \
	tests/unit/model/test_constraint.c \
	tests/unit/model/test_contract.c \
	tests/unit/model/test_filter.c \
	tests/unit/model/test_hcl.c \
	tests/unit/model/test_node_grant.c \
	tests/unit/model/test_placement.c \
	tests/unit/model/test_policy.c \
	tests/unit/model/test_restart.c \
	tests/unit/model/test_shape.c \
	tests/unit/model/test_signed_token.c \
	tests/unit/model/test_task_env.c \
	tests/unit/model/test_task_event.c \
	tests/unit/worker/fakes.c \
	tests/unit/worker/fakes.h \
	tests/unit/worker/test_batcher.c \
	tests/unit/worker/test_cache.c \
	tests/unit/worker/test_lane_shares.c \
	tests/unit/worker/test_read_barrier.c

check-local: allocd unit-tests
	$(srcdir)/tests/unit/run .

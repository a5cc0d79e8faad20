check_PROGRAMS = unit-tests
unit_tests_LDADD = $(LDADD) $(CRITERION_LIBS)
unit_tests_CPPFLAGS = $(AM_CPPFLAGS) -DSAMPLES='"$(abs_srcdir)/tests/samples"'
unit_tests_SOURCES = \
	tests/unit/fixture.c \
	tests/unit/fixture.h \
	tests/unit/test_acl.c \
	tests/unit/test_alloc.c \
	tests/unit/test_changes.c \
	tests/unit/test_clock.c \
	tests/unit/test_constraint.c \
	tests/unit/test_db.c \
	tests/unit/test_filter.c \
	tests/unit/test_fingerprint.c \
	tests/unit/test_hcl.c \
	tests/unit/test_http.c \
	tests/unit/test_id.c \
	tests/unit/test_identity_manager.c \
	tests/unit/test_json.c \
	tests/unit/test_json_cost.c \
	tests/unit/test_json_text.c \
	tests/unit/test_migration.c \
	tests/unit/test_placement.c \
	tests/unit/test_policy.c \
	tests/unit/test_restart.c \
	tests/unit/test_routes.c \
	tests/unit/test_schema.c \
	tests/unit/test_settings.c \
	tests/unit/test_shape.c \
	tests/unit/test_shared_key.c \
	tests/unit/test_splitter.c \
	tests/unit/test_task_env.c \
	tests/unit/test_task_event.c \
	tests/unit/test_text.c \
	tests/unit/test_token_signing.c

check-local: allocd unit-tests
	$(srcdir)/tests/unit/run .

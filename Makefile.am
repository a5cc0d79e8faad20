AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src $(LIBRARIES_CFLAGS)
AM_CFLAGS = -std=c11 -Wall -Wextra -Wstrict-prototypes -Wmissing-prototypes -Wshadow \
	-Wwrite-strings -Wvla -Wno-missing-field-initializers -fstack-protector-strong \
	$(WERROR) $(SANITIZE)
AM_CXXFLAGS = -std=c++17 -Wall -Wextra -Wmissing-declarations -Wshadow -Wvla \
	-fstack-protector-strong $(WERROR) $(SANITIZE)
# Programs link as C, so the C++ runtime that src/base/regex.cc needs is named.
LDADD = liballocd.a $(LIBRARIES_LIBS) -lstdc++ -lm
ARFLAGS = cr

bin_PROGRAMS = allocd
allocd_SOURCES = src/cli/main.c

# Everything but main(), so that tests can link it. Each folder lists its own files.
noinst_LIBRARIES = liballocd.a
liballocd_a_SOURCES =
nodist_liballocd_a_SOURCES = embedded_files.c

# Files that the binary carries; see src/base/embedded.h.
embedded =

include src/base/local.mk
include src/model/local.mk
include src/http/local.mk
include src/nomad/local.mk
include src/db/local.mk
include src/app/local.mk
include src/worker/local.mk
include src/api/local.mk
include src/ingest/local.mk
include src/agent/local.mk
include src/cli/local.mk
include sql/local.mk
include nginx/local.mk
include tests/local.mk
include packaging/local.mk

embedded_files.c: $(embedded) scripts/embed Makefile
	$(AM_V_GEN)(cd $(srcdir) && scripts/embed $(embedded)) >$@.tmp && mv $@.tmp $@

CLEANFILES = embedded_files.c
EXTRA_DIST = $(embedded) README.md CHANGELOG.md docs nginx packaging scripts pytest.ini tests/bench \
	tests/e2e tests/support tests/fuzz tests/samples tests/tools tests/unit/run

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +

liballocd_a_SOURCES += \
	src/ingest/import/import.c \
	src/ingest/import/import.h \
	src/ingest/ingest.c \
	src/ingest/ingest.h \
	src/ingest/json_digest.c \
	src/ingest/json_digest.h \
	src/ingest/mirror/events.c \
	src/ingest/mirror/events.h \
	src/ingest/mirror/feed.c \
	src/ingest/mirror/feed.h \
	src/ingest/mirror/mirror.c \
	src/ingest/mirror/mirror.h \
	src/ingest/mirror/nomad.c \
	src/ingest/mirror/nomad.h \
	src/ingest/mirror/reconcile.c \
	src/ingest/mirror/reconcile.h \
	src/ingest/record_source.c \
	src/ingest/record_source.h \
	src/ingest/splitter.c \
	src/ingest/splitter.h \
	src/ingest/stage.c \
	src/ingest/stage.h

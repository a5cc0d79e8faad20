liballocd_a_SOURCES += \
	src/ingest/fingerprint.c \
	src/ingest/fingerprint.h \
	src/ingest/import.c \
	src/ingest/import.h \
	src/ingest/ingest.c \
	src/ingest/ingest.h \
	src/ingest/mirror.c \
	src/ingest/mirror.h \
	src/ingest/mirror/events.c \
	src/ingest/mirror/events.h \
	src/ingest/mirror/feed.c \
	src/ingest/mirror/feed.h \
	src/ingest/mirror/nomad.c \
	src/ingest/mirror/nomad.h \
	src/ingest/mirror/reconcile.c \
	src/ingest/mirror/reconcile.h \
	src/ingest/origin.c \
	src/ingest/origin.h \
	src/ingest/splitter.c \
	src/ingest/splitter.h \
	src/ingest/stage.c \
	src/ingest/stage.h

liballocd_a_SOURCES += \
	src/ingest/fingerprint.c \
	src/ingest/fingerprint.h \
	src/ingest/import.c \
	src/ingest/import.h \
	src/ingest/ingest.c \
	src/ingest/ingest.h \
	src/ingest/origin.c \
	src/ingest/origin.h \
	src/ingest/splitter.c \
	src/ingest/splitter.h \
	src/ingest/stage.c \
	src/ingest/stage.h

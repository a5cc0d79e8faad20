/* Ingests one file. Nothing is stored until all of it has been read and checked. */
#pragma once
#include "ingest/ingest.h"

typedef struct {
    int64_t bytes, size; /* the size is 0 for a pipe */
    int64_t records;
    bool merging; /* everything is read */
    int percent_merged;
} ImportProgress;

typedef void (*ImportWatcher)(const ImportProgress *progress, void *data);

/* "-" is standard input. The watcher hears of each block that is read, and each record that is
 * merged. */
G_GNUC_WARN_UNUSED_RESULT
bool import_file(Db *db, const char *path, ImportWatcher watcher, void *data, IngestResult *result,
                 GError **error);

/* A worker: one loop, a pool of threads and a listener, serving an application over FastCGI. */
#pragma once
#include "worker/dispatch.h"

typedef struct {
    int socket; /* listening already */
    int threads;
    const char *database;
    const char *listen_database, *replica; /* may be NULL */
    DispatchLimits limits;
    int64_t database_timeout;
} WorkerOptions;

/* Serves until SIGTERM or SIGINT, then answers the requests that it holds and returns. Fails only
 * at the start, for a database that it can reach and must not serve. */
G_GNUC_WARN_UNUSED_RESULT
bool worker_run(const Application *application, const WorkerOptions *options, GError **error);

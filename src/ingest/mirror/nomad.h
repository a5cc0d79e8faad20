/* Reading from the mirrored Nomad. These block. */
#pragma once
#include "base/crypto/secret.h"
#include "http/client.h"
#include "ingest/splitter.h"

typedef struct {
    const char *address;
    const Secret *token; /* may be NULL */
    TlsOptions tls;
    const Cancel *cancel;
} Upstream;

/* As client_fetch, for a path from /v1. It waits out a 429. */
G_GNUC_WARN_UNUSED_RESULT
Fetched *nomad_fetch(const Upstream *upstream, HttpClient *client, const char *path, Fetch fetch,
                     GError **error);

/* The body of a 200, and its index if `index` is given. It has the limits of one record. */
G_GNUC_WARN_UNUSED_RESULT
Json *nomad_get(const Upstream *upstream, HttpClient *client, const char *path, int64_t *index,
                GError **error);

/* The index of Nomad's allocations, or -1. */
int64_t nomad_alloc_index(const Upstream *upstream, HttpClient *client, GError **error);

/* Hands each item of a list to `handler` as it arrives, and gives the 200 without its body. */
typedef struct {
    RecordHandler handler;
    void *data;
    bool is_partial; /* set if an item was left out */
} ListReader;
G_GNUC_WARN_UNUSED_RESULT
Fetched *nomad_list(const Upstream *upstream, HttpClient *client, const char *path,
                    ListReader *reader, GError **error);

/* Logs that something of Nomad's is not copied. A SkipReporter, which ignores its data. */
void nomad_leave_out(const char *cause, void *data);

/* Whether a read failed for what it asked for, so that asking again would not help. */
bool nomad_is_records_fault(const Upstream *upstream, HttpClient *client, const GError *error);

/* Gets whole allocations, a few at a time. */
typedef struct Getters Getters;
Getters *getters_new(const Upstream *upstream);
void getters_free(Getters *getters);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Getters, getters_free)

/* Hands each allocation to `handler`, in order, on this thread. One that is gone is passed over;
 * one that is too large or unreadable is logged and left out. */
typedef bool (*AllocHandler)(size_t position, Json *alloc, void *data, GError **error);
G_GNUC_WARN_UNUSED_RESULT
bool getters_fetch(Getters *getters, char *const *ids, size_t count, AllocHandler handler,
                   void *data, GError **error);

/* Reading from the mirrored Nomad. These block. */
#pragma once
#include "base/crypto/secret.h"
#include "http/client.h"
#include "ingest/mirror/tables.h"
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

/* The body of a 200. It has the limits of one record. */
G_GNUC_WARN_UNUSED_RESULT
Json *nomad_get(const Upstream *upstream, HttpClient *client, const char *path, GError **error);

/* The index of one of Nomad's tables, or -1. The token must have the right in that namespace. */
int64_t nomad_probe(const Upstream *upstream, HttpClient *client, TableId id, const char *namespace,
                    int64_t timeout, GError **error);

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

/* Gets records, a few at a time. */
typedef struct Getters Getters;
Getters *getters_new(const Upstream *upstream);
void getters_free(Getters *getters);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Getters, getters_free)

typedef struct {
    Json *record; /* NULL if it is gone; or too large or unreadable, which has been logged */
    bool is_gone;
    int64_t index;
} Gotten;

/* Hands what is at each path to `handler`, in order, on this thread. */
typedef bool (*GottenHandler)(size_t position, Gotten gotten, void *data, GError **error);
G_GNUC_WARN_UNUSED_RESULT
bool getters_fetch(Getters *getters, char *const *paths, size_t count, GottenHandler handler,
                   void *data, GError **error);

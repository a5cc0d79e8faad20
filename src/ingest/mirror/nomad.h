/* Reading from the mirrored Nomad. These block. */
#pragma once
#include "base/secret.h"
#include "http/client.h"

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

/* The body of a 200, and its index if `index` is given. */
G_GNUC_WARN_UNUSED_RESULT
Json *nomad_get(const Upstream *upstream, HttpClient *client, const char *path, int64_t *index,
                GError **error);

/* Gets whole allocations, a few at a time. Gives a Fetched for each id, in order: a 200 or a 404.
 */
typedef struct Getters Getters;
Getters *getters_new(const Upstream *upstream);
void getters_free(Getters *getters);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Getters, getters_free)
G_GNUC_WARN_UNUSED_RESULT
GPtrArray *getters_fetch(Getters *getters, char *const *ids, size_t count, GError **error);

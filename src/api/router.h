/* The HTTP API as a whole, in the form that the server runs (app/application.h). */
#pragma once
#include "api/store/alloc_order.h"
#include "api/store/fragment_cache.h"
#include "app/periodic_work.h"
#include "app/work_item.h"
#include "base/crypto/shared_key.h"
#include "http/client.h"
#include "model/acl/token.h"
#include "model/identity/identity.h"

typedef struct {
    const char *region;
    TokenLifetimes token_lifetimes;
    const SharedKey *key; /* may be NULL */
    IdentityOptions identities;
    const Secret *identity_secret; /* for HS256; NULL for RS256 */
    int64_t key_rotation;          /* how long a signing key signs */
    TlsOptions nomad_tls;          /* for asking a mirrored Nomad about tokens */
    int64_t heartbeat_ttl, collect_after, retention;
    FragmentCache *pieces;
    AllocOrder *order;
} ApiOptions;

/* `options` is an ApiOptions. */
bool api_classify(const void *options, const Request *request, RequestPolicy *policy,
                  GError **error);
void api_run(const void *options, WorkItem *const *items, size_t count, Db *db);

bool api_check(const void *options, Db *db, GError **error);
int64_t api_lag(void);
extern const PeriodicWork api_chores[];

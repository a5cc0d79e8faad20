/* The HTTP API as a whole, in the form that the server runs (server/application.h). */
#pragma once
#include "api/alloc_order.h"
#include "api/piece_store.h"
#include "base/shared_key.h"
#include "db/chore.h"
#include "http/client.h"
#include "http/task.h"
#include "model/identity.h"
#include "model/token.h"

typedef struct {
    const char *region;
    TokenLifetimes token_lifetimes;
    const SharedKey *key; /* may be NULL */
    IdentityOptions identities;
    const Secret *identity_secret; /* for HS256; NULL for RS256 */
    int64_t key_rotation;          /* how long a signing key signs */
    TlsOptions nomad_tls;          /* for asking a mirrored Nomad about tokens */
    int64_t heartbeat_ttl, collect_after, retention;
    PieceStore *pieces;
    AllocOrder *order;
} ApiOptions;

/* `options` is an ApiOptions. */
bool api_plan(const void *options, const Request *request, Plan *plan, GError **error);
void api_run(const void *options, Task *const *tasks, size_t count, Db *db);

bool api_check(const void *options, Db *db, GError **error);
int64_t api_lag(void);
extern const Chore api_chores[];

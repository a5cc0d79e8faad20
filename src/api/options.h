/* A worker's settings and shared stores, as every handler and periodic work is given them. */
#pragma once
#include "api/store/alloc_order.h"
#include "api/store/fragment_cache.h"
#include "api/store/mirror_state.h"
#include "base/crypto/shared_key.h"
#include "base/memo.h"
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
    FragmentCache *fragments;
    AllocOrder *order;
    MirrorState *mirror;
    struct Scheduler *scheduler; /* for the scheduler's lane alone */
    Memo *verified_identities;   /* the claims of those whose signatures were right */
    Memo *nomad_tokens;          /* what a mirrored Nomad said of them */
} ApiOptions;

/* What the application has found out about a token, for the worker to cache. It never changes once
 * made, so threads may share it. */
#pragma once
#include "base/crypto/secret.h"

/* The first member of the application's own struct, in an atomic rc box. */
typedef struct {
    Digest key;         /* the same for callers who may see the same */
    Digest token_key;   /* the same only for one token with the same rights */
    GPtrArray *topics;  /* what could change it */
    int64_t good_until; /* 0 for ever */
    size_t size;
    GDestroyNotify clear;
} Rights;

Rights *rights_ref(Rights *rights);
void rights_unref(Rights *rights);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rights, rights_unref)

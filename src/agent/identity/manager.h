/* Keeps an allocation's identities signed. It has no clock, thread or I/O of its own: the caller
 * gives it the time and two ports. Keys are signer_key's. */
#pragma once
#include "base/json/tree.h"

typedef struct IdentityManager IdentityManager;
typedef struct IdentityWatch IdentityWatch;

typedef struct {
    void (*sign)(void *data, Json *names);  /* manager_receive must follow, later */
    void (*save)(void *data, Json *tokens); /* what manager_new takes as `saved` */
    void *data;
} ManagerPorts;

/* It reuses the saved tokens, which may be NULL, that are still valid. `seed` is for jitter. */
IdentityManager *manager_new(Json *names, const Json *saved, ManagerPorts ports, guint32 seed);

/* Its watches go with it. */
void manager_free(IdentityManager *manager);

/* Has the identities that are due signed. Gives the time to run again, or INT64_MAX. */
int64_t manager_run(IdentityManager *manager, int64_t now);

/* Takes the results of signer_match. */
void manager_receive(IdentityManager *manager, const Json *results, int64_t now);

/* Adds to a set, which is an object, the id of each key that signed one of its tokens. */
void manager_add_signing_keys(const IdentityManager *manager, Json *ids);

/* The tokens that the keys in this set signed are no longer valid, and are due. Gives whether any
 * was valid until now. */
bool manager_revoke(IdentityManager *manager, const Json *ids);

/* Whether each has a token that is valid now. */
bool manager_is_ready(const IdentityManager *manager, int64_t now);

/* The latest token, valid or not; NULL if there is none. Borrowed. */
const char *manager_get(const IdentityManager *manager, const char *key);

/* Each identity whose last signing failed, and why; NULL if there is none. */
char *manager_rejections(const IdentityManager *manager);

/* No more is signed. The tokens stay. */
void manager_shutdown(IdentityManager *manager);

/* NULL for an unknown key. */
IdentityWatch *manager_watch(IdentityManager *manager, const char *key);

/* The latest token if this watch has not had it yet, else NULL. Borrowed. */
const char *watch_take(IdentityWatch *watch);

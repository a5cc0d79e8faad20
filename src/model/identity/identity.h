/* Workload identities: which an allocation has, and what each one claims. Pure: no I/O.
 *
 * An identity is named by an object of AllocID, Task, Service and Identity. Task is "" for a
 * group's service, and Service is "" for a task's own identity. */
#pragma once
#include "base/json/tree.h"

/* The audience of an identity that is meant for allocd itself. */
#define IDENTITY_AUDIENCE "nomadproject.io"

typedef struct {
    const char *issuer;
    const Json *vault_claims; /* "<cluster>.<claim>" to a text with ${...}; may be NULL */
} IdentityOptions;

/* The names of those that its node needs. A default identity that nothing uses is left out. */
Json *identity_list(const Json *alloc, const Json *node);

/* A task's `identity` block of that name, or NULL. */
Json *identity_block(const Json *task, const char *name);

/* The claims; or NULL, with the reason for rejecting it. `alloc` may be NULL. */
Json *identity_claims(const Json *name, const Json *alloc, const Json *node,
                      const IdentityOptions *options, int64_t now, const char **rejection);

/* Where a task gets it: a path in its directory, or a variable. NULL if it does not. */
char *identity_file(const Json *block);
char *identity_variable(const Json *block);

/* That of the identity with which a task logs in to its Vault. */
char *identity_vault_name(const Json *task);

/* The agent's side of a signing call: what to send, and what the reply means for each identity.
 * Identities are named as in model/identity/identity.h. It does no I/O. */
#pragma once
#include "base/json/tree.h"

enum { SIGNER_MOST_NAMES = 256 };

/* The path of the call, for an allocation of that CreateIndex. */
char *signer_path(int64_t create_index);

/* The body of the call. */
Json *signer_request(Json *names);

/* A result for each name, in their order: JWT, IssuedAt and Expiration, or else Rejection. With no
 * reply, each is rejected with `failure`. */
Json *signer_match(const Json *names, const Json *reply, const char *failure);

/* Unique to an identity within its allocation. */
char *signer_key(const char *task, const char *service, const char *identity);
char *signer_key_of(const Json *name);

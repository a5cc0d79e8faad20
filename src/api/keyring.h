/* The keys of workload identities. */
#pragma once
#include "api/route.h"

/* Makes the first key, unless there is one, and checks that what is signed can be verified. */
G_GNUC_WARN_UNUSED_RESULT bool keyring_prepare(const ApiOptions *options, Db *db, GError **error);

/* The key that signs now, and its id. */
G_GNUC_WARN_UNUSED_RESULT
Secret *keyring_active(const ApiOptions *options, Db *db, char **key_id, GError **error);

/* The claims of a current identity, or ERR_DENIED. Each token's signature is checked only once. */
G_GNUC_WARN_UNUSED_RESULT
Json *keyring_verify(const ApiOptions *options, Db *db, const char *token, GError **error);

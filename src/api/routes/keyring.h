/* The keys of workload identities. */
#pragma once
#include "api/route.h"

/* Makes the first key, unless there is one, and checks that what is signed can be verified. */
G_GNUC_WARN_UNUSED_RESULT bool keyring_prepare(const ApiOptions *options, Db *db, GError **error);

/* The key that signs now, and its id. */
G_GNUC_WARN_UNUSED_RESULT
Secret *keyring_active(const ApiOptions *options, Db *db, char **key_id, GError **error);

/* A chore: publishes the next key when it is due, and retires those that no token needs. `data` is
 * an ApiOptions. */
G_GNUC_WARN_UNUSED_RESULT
bool keyring_maintain(const void *data, Db *db, int64_t *pause, GError **error);

/* A key's id as the database knows it: NULL for the HS256 secret, which is not stored. */
const char *keyring_stored_id(const char *key_id);

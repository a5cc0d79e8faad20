/* The keys that sign workload identities: making, rotating and opening them. They are stored under
 * the shared key, by sql/secrets/signing_keys.sql. */
#pragma once
#include "api/options.h"
#include "db/db.h"

/* Makes the first key, unless there is one, and checks that what is signed can be verified. */
G_GNUC_WARN_UNUSED_RESULT
bool signing_keys_prepare(const ApiOptions *options, Db *db, GError **error);

/* Adds a key that an operator asked for. Gives the row of api.signing_key_add. */
G_GNUC_WARN_UNUSED_RESULT
Rows *signing_keys_rotate(const ApiOptions *options, Db *db, int64_t publish_time, GError **error);

/* Periodic work: publishes the next key when it is due, and retires those that no token needs.
 * `data` is an ApiOptions. */
G_GNUC_WARN_UNUSED_RESULT
bool signing_keys_maintain(const void *data, Db *db, int64_t *pause, GError **error);

/* The key that signs now, and its id. */
G_GNUC_WARN_UNUSED_RESULT
Secret *signing_keys_active(const ApiOptions *options, Db *db, char **key_id, GError **error);

/* How long a key is published before it signs, in nanoseconds. */
int64_t signing_keys_notice(const ApiOptions *options);

/* A key's id as the database knows it: NULL for the HS256 secret, which is not stored. */
const char *signing_keys_stored_id(const char *key_id);

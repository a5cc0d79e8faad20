/* The key that every worker has and the database never sees. It seals secrets at rest, with
 * AES-256-GCM. A key never changes, so threads may share it. */
#pragma once
#include "base/crypto/secret.h"
#include "base/error.h"

typedef struct SharedKey SharedKey;

/* The text of a new key's file. */
Secret *shared_key_generate(void);

G_GNUC_WARN_UNUSED_RESULT SharedKey *shared_key_load(const char *path, GError **error);
void shared_key_free(SharedKey *key);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SharedKey, shared_key_free)

/* `place` says what the text belongs to, such as "node/<id>": it opens nowhere else. Both fail,
 * saying what to do, if `key` is NULL. */
G_GNUC_WARN_UNUSED_RESULT
char *shared_key_seal(const SharedKey *key, const char *place, const Secret *text, GError **error);
G_GNUC_WARN_UNUSED_RESULT
Secret *shared_key_open(const SharedKey *key, const char *place, const char *sealed,
                        GError **error);

/* Random bytes, digests, and strings that are wiped when freed. */
#pragma once
#include <glib.h>
#include <stdbool.h>

void secret_random(void *bytes, size_t size);

typedef struct {
    char hex[65];
} Digest;

/* SHA-256. */
Digest digest_of(const void *bytes, size_t size);

/* A string from g_malloc: `g_autoptr(Secret) token = g_strdup(...)`. */
typedef char Secret;
void secret_free(Secret *secret);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Secret, secret_free)

/* Takes the same time wherever they differ. NULL equals only NULL. */
bool secret_equal(const Secret *a, const Secret *b);

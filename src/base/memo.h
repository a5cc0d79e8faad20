/* Remembers what was found out about secrets, such as tokens, so that the work is not repeated. It
 * holds their digests only, and forgets the least recently used first. Safe on any thread. */
#pragma once
#include "base/json/tree.h"

typedef struct Memo Memo;

Memo *memo_new(size_t most_entries, size_t most_bytes);
void memo_free(Memo *memo);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Memo, memo_free)

/* A copy of the value, for the caller to free. NULL if there is none, or it has expired. */
Json *memo_recall(Memo *memo, const char *secret);

/* Keeps a copy of the value until `expires_at`, by clock_now; 0 for as long as there is room. */
void memo_remember(Memo *memo, const char *secret, Json *value, int64_t expires_at);

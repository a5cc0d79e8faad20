/* The stubs and jobs that a worker has fetched, ready to send, within a bound in bytes. Each is
 * found by a digest of its content, so a write has nothing to evict. For any thread. */
#pragma once
#include <glib.h>
#include <stdbool.h>

/* A key's first digits say what it is a piece of, and the rest which version; see state.stub_key.
 */
enum { KEY_ID_DIGITS = 32, KEY_DIGITS = 48 };

/* A stub with or without those members, or a job. */
typedef enum { FRAGMENT_TASK_STATES = 1, FRAGMENT_RESOURCES = 2, FRAGMENT_JOB = 4 } PieceForm;

typedef struct FragmentCache FragmentCache;

FragmentCache *fragment_cache_new(size_t most_bytes);
void fragment_cache_free(FragmentCache *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FragmentCache, fragment_cache_free)

/* For keys that follow one another: sets each of `pieces` to a new reference, or to NULL. */
void fragment_cache_find(FragmentCache *store, const char *keys, size_t count, PieceForm form,
                         GBytes **pieces);

/* In place of an earlier version in that form. Takes it, and gives a reference to it, or to the
 * same piece if another thread was quicker. */
GBytes *fragment_cache_add(FragmentCache *store, const char *key, PieceForm form, GBytes *piece);

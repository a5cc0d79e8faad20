/* The stubs and jobs that a worker has fetched, ready to send, within a bound in bytes. Each is
 * found by a digest of its content, so a write has nothing to evict. For any thread. */
#pragma once
#include <glib.h>
#include <stdbool.h>

/* A key's first digits identify the record, and the rest its version; see state.stub_key. */
enum { KEY_ID_DIGITS = 32, KEY_DIGITS = 48 };

/* A stub with or without those members, or a job. */
typedef enum { FRAGMENT_TASK_STATES = 1, FRAGMENT_RESOURCES = 2, FRAGMENT_JOB = 4 } FragmentForm;

typedef struct FragmentCache FragmentCache;

FragmentCache *fragment_cache_new(size_t most_bytes);
void fragment_cache_free(FragmentCache *cache);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FragmentCache, fragment_cache_free)

/* `keys` holds `count` keys end to end. Sets each of `fragments` to a new reference, or to NULL. */
void fragment_cache_find(FragmentCache *cache, const char *keys, size_t count, FragmentForm form,
                         GBytes **fragments);

/* Takes the fragment, which replaces any other version in that form. Returns a reference to it, or
 * to the equal fragment that another thread added first. */
GBytes *fragment_cache_add(FragmentCache *cache, const char *key, FragmentForm form,
                           GBytes *fragment);

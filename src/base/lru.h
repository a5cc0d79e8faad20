/* A set of entries within a bound on their total cost, which drops the least recently used to make
 * room. The cost is bytes, or 1 to bound the count. It has no lock of its own.
 *
 * The order is approximate ("second chance"): a find only marks its entry, which is then passed
 * over once when room is made. Moving it in a list would double the cost of a find in a large set.
 */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The first member of the user's own entry, which also holds the key and the value. */
typedef struct {
    GList link; /* private */
    size_t cost;
    int64_t expires_at; /* by clock_now; 0 for never */
    int64_t queued_at;  /* private */
    bool was_used;      /* private */
} LruEntry;

typedef struct {
    GHashFunc hash; /* these two are given entries, and look only at their keys */
    GEqualFunc equal;
    void (*free)(void *entry, void *data); /* called once for each entry, however it leaves */
} LruType;

typedef struct Lru Lru;

/* `type` must outlive the set. `data` is for its `free`. */
Lru *lru_new(const LruType *type, size_t most_cost, void *data);
void lru_free(Lru *lru);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lru, lru_free)

/* The entry with the key of `wanted`, which counts as used. NULL if there is none,
 * or it has expired. Borrowed until the set next changes. */
void *lru_find(Lru *lru, const void *wanted);

/* Takes the entry, in place of any with its key. One that alone exceeds the bound is freed. */
void lru_add(Lru *lru, void *entry);

/* Frees the entry with the key of `wanted`, if there is one. */
void lru_remove(Lru *lru, const void *wanted);
void lru_remove_if(Lru *lru, bool (*should_go)(const void *entry));

/* Frees the entries that `may_go` and that nothing has found for one to two times `idle`. Call it
 * often, with clock_steady as `now`: each call looks at a bounded number. */
void lru_remove_idle(Lru *lru, int64_t now, int64_t idle, bool (*may_go)(const void *entry));

/* Counts a cost that several entries share; a negative one gives it back. The next lru_add makes
 * room for it. `free` may call this, and no other function of the set. */
void lru_add_shared_cost(Lru *lru, int64_t cost);

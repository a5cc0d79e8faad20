/* The rights of tokens, and finished replies by rights and meaning, within one bound in bytes. An
 * entry lasts until one of its topics changes, or it goes unused. On the loop.
 *
 * What is added must be as new as every change that the cache has been told of. */
#pragma once
#include "app/request_policy.h"
#include "app/rights.h"
#include "http/reply.h"
#include "worker/cache/changes.h"

typedef struct Cache Cache;

Cache *cache_new(size_t most_bytes);
void cache_free(Cache *cache);

/* Borrowed; NULL if there are none, or their time is up. A NULL token is the anonymous caller. */
Rights *cache_find_rights(Cache *cache, const Secret *token);
void cache_add_rights(Cache *cache, const Secret *token, Rights *rights);

/* The key of the reply to a shared read, for its whole audience. `rights` may be NULL if that is
 * anyone. The caller frees it. */
char *cache_key(const Rights *rights, const Request *request, const RequestPolicy *policy);

/* Borrowed; NULL if there is none. */
Reply *cache_find_reply(Cache *cache, const char *key);
void cache_add_reply(Cache *cache, const char *key, Reply *reply);

/* Drops the entries that the changes touch. */
void cache_evict(Cache *cache, const Changes *changes);

/* The index to report with a reply that still holds. A list reports its whole table's, which moves
 * on while the list stays the same. */
int64_t cache_index_of(const Cache *cache, const Reply *reply);

/* A reply that is too large to keep stays only while it is being sent. This drops those that are
 * not. */
void cache_sweep(Cache *cache);

/* Drops the replies that nobody has asked for in a minute or two. Call it several times a second,
 * with clock_steady. */
void cache_drop_idle(Cache *cache, int64_t now);

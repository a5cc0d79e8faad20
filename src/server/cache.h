/* Finished replies by request, within a bound in bytes. An entry lasts until one of its topics
 * changes, its time is up, or it is the least recently used. On the loop. */
#pragma once
#include "http/reply.h"
#include "server/changes.h"

typedef struct Cache Cache;

Cache *cache_new(size_t most_bytes);
void cache_free(Cache *cache);

/* Borrowed; NULL if there is none. The caller's token is part of the key. */
Reply *cache_find(Cache *cache, const Request *request);

/* The reply must be as new as every change that the cache has been told of. */
void cache_add(Cache *cache, Request *request, Reply *reply);

void cache_evict(Cache *cache, const Changes *changes);

/* A list's index is its whole table's, which moves on while the list stays the same. */
int64_t cache_index_of(const Cache *cache, const Reply *reply);

/* A reply too large to keep is shared only while someone is still being sent it. This lets go. */
void cache_sweep(Cache *cache);

size_t cache_bytes(const Cache *cache);

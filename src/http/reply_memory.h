/* The count of all that this process holds for replies: kept in a cache, being made, or being sent.
 * A chunk counts once, from its making until its last holder lets go. For any thread.
 *
 * A large reply waits for room as it grows, and the loop makes room by dropping slow readers. A
 * small one never waits: a reserve is kept for those. */
#pragma once
#include "base/error.h"

#include <stdint.h>

/* The most bytes that a reply takes without asking for room. */
enum { SMALL_REPLY = 256 << 10 };

/* The bound is the sum of what the caches may keep and what may be in transit besides. Call it
 * before any thread starts. Until then there is no bound. */
void reply_memory_set_bound(size_t kept, size_t in_transit);

/* A copy that counts until it is freed. */
GBytes *reply_memory_copy(const char *text, size_t size);

/* Counts bytes that are not in a chunk; a negative number gives them back. */
void reply_memory_count(int64_t bytes);

/* Counts replies that wait for their readers, and so will give memory back. */
void reply_memory_count_senders(int change);

/* Off the loop: waits until that many more bytes fit. ERR_UNAVAILABLE after a few seconds. */
G_GNUC_WARN_UNUSED_RESULT bool reply_memory_await(size_t size, GError **error);

typedef enum {
    MEMORY_AMPLE,
    MEMORY_AWAITED,  /* a reply waits for room */
    MEMORY_EXCEEDED, /* small replies have used up the reserve */
} MemoryPressure;

MemoryPressure reply_memory_pressure(void);

#include "http/reply_memory.h"

#include "base/metrics.h"

#include <stdatomic.h>
#include <string.h>

/* A chunk's GBytes, its size, and the allocator's headers. */
enum { CHUNK_OVERHEAD = 96 };

enum { PATIENCE_SECONDS = 3, RESERVE_SHARE = 8 };

typedef struct {
    size_t size;
    char text[];
} Chunk;

static int64_t bound = INT64_MAX, reserve;
static _Atomic int64_t held;
static _Atomic int senders;

static GMutex lock;
static GCond room_made;
static _Atomic int64_t awaited; /* bytes, by all the threads that wait */

void reply_memory_set_bound(size_t kept, size_t in_transit)
{
    bound = (int64_t)(kept + in_transit);
    reserve = (int64_t)in_transit / RESERVE_SHARE;
}

static bool fits(int64_t size)
{
    return held + size <= bound - reserve;
}

void reply_memory_count(int64_t bytes)
{
    held += bytes;
    metric_add(METRIC_REPLY_BYTES, bytes);
    if (bytes < 0 && awaited) {
        g_mutex_lock(&lock);
        g_cond_broadcast(&room_made);
        g_mutex_unlock(&lock);
    }
}

void reply_memory_count_senders(int change)
{
    senders += change;
}

static void free_chunk(void *chunk)
{
    const size_t size = ((Chunk *)chunk)->size;
    g_free(chunk);
    reply_memory_count(-(int64_t)(CHUNK_OVERHEAD + size));
}

GBytes *reply_memory_copy(const char *text, size_t size)
{
    Chunk *chunk = g_malloc(sizeof *chunk + size);
    chunk->size = size;
    memcpy(chunk->text, text, size);
    reply_memory_count((int64_t)(CHUNK_OVERHEAD + size));
    return g_bytes_new_with_free_func(chunk->text, size, free_chunk, chunk);
}

/* If no reply is being sent, only those that are being made can free memory. Then one of them waits
 * and the others fail, so that at least one is finished. */
static bool wait_for_room(int64_t size)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    const int64_t deadline = g_get_monotonic_time() + PATIENCE_SECONDS * G_TIME_SPAN_SECOND;
    awaited += size;
    bool has_room = false;
    while (!(has_room = fits(size)) && (senders || awaited == size) &&
           g_cond_wait_until(&room_made, &lock, deadline))
        continue;
    awaited -= size;
    return has_room;
}

bool reply_memory_await(size_t size, GError **error)
{
    return fits((int64_t)size) || wait_for_room((int64_t)size) ||
           fail(error, ERR_UNAVAILABLE,
                "the reply does not fit in this worker's reply-memory now; ask again, or for less "
                "with per_page");
}

/* A reply that waits will want more soon, so it is given as much room again as the reserve. */
MemoryPressure reply_memory_pressure(void)
{
    if (held > bound)
        return MEMORY_EXCEEDED;
    return awaited && !fits(awaited + reserve) ? MEMORY_AWAITED : MEMORY_AMPLE;
}

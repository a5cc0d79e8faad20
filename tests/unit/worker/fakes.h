/* A listener and a thread pool that a test steps by hand, and samples of what the worker handles.
 *
 * fakes.c defines the functions of listener.h and thread_pool.h that the read barrier and the
 * batcher call. The linker then takes those, and leaves the real modules out of the unit tests. */
#pragma once
#include "worker/cache/cache.h"
#include "worker/cache/listener.h"
#include "worker/thread_pool.h"

struct Listener {
    bool is_down;
    int64_t rounds; /* the catch-ups that have begun */
    bool is_asked;  /* for another */
};

/* Begins the catch-up that has been asked for, and gives its round. */
int64_t fake_listener_begin(Listener *listener);

struct Pool {
    GQueue queued;
    GQueue lingering;
};

/* Starts the oldest work and runs it on this thread. The test ends it with fake_pool_end. */
PoolWork *fake_pool_start(Pool *pool);
void fake_pool_end(PoolWork *work);

/* Starts and ends work until none is queued or lingers. */
void fake_pool_drain(Pool *pool);

/* Ends the oldest work without starting it, as when it has queued for too long. */
void fake_pool_time_out(Pool *pool);

/* A GET, narrowed to `pretty` and `prefix`. `token` is NULL for the anonymous caller. */
Request *sample_request(const char *token, const char *uri);

/* Rights that watch TOPIC_TOKEN with the token as its key. Those of one role are equal. */
Rights *sample_rights(const char *token, const char *role);

/* A finished 200 of about that many bytes, which watches TOPIC_ALLOC with that key. */
Reply *sample_reply(const char *alloc, size_t size);

/* A write at that index to one topic. `key` is NULL for a topic that has none. */
Changes *sample_changes(int64_t index, Topic topic, const char *key);

/* A write to too many of a table's topics to name them. */
Changes *sample_wildcard(Topic table);

/* Queues requests for the thread pool, and caches what their handlers give. On the loop.
 *
 * An execution is one run of a handler for one request, and its subscribers are those who await the
 * result. Equal reads share an execution for as long as it is queued; one that has started may have
 * read before a newcomer arrived. Executions of a batched route that queue together go to one
 * thread as a batch. */
#pragma once
#include "app/application.h"
#include "worker/cache/cache.h"
#include "worker/thread_pool.h"

typedef struct Batcher Batcher;
typedef struct Execution Execution;

/* One who awaits an execution. Its owner sets `link.data`, and zeroes the rest. */
typedef struct {
    Execution *execution; /* NULL unless it is subscribed */
    GList link;
} Subscriber;

typedef struct {
    Reply *reply;
    Digest digest;  /* see Attempt */
    bool overtaken; /* a change to one of its topics was heard while it ran */
} Result;

/* `deliver` is called once for each subscriber that stays, with its `link.data`. */
Batcher *batcher_new(const Application *application, Pool *pool, Cache *cache,
                     void (*deliver)(void *, const Result *));
void batcher_free(Batcher *batcher);

/* False if the queue is full. A request that has `waited` was admitted before, and is never
 * refused. */
G_GNUC_WARN_UNUSED_RESULT
bool batcher_subscribe(Batcher *batcher, Subscriber *subscriber, Request *request,
                       const RequestPolicy *policy, bool waited);

/* Does nothing unless it is subscribed. A queued execution that loses its last subscriber is
 * cancelled, unless it may have been batched with others. */
void batcher_unsubscribe(Batcher *batcher, Subscriber *subscriber);

/* Tells the application of changes, and the running executions, whose results may lack them. */
void batcher_hear(Batcher *batcher, Changes *changes);

/* Call it four times a second: it releases batches that are held behind a slow one. */
void batcher_tick(Batcher *batcher);

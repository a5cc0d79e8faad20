/* Queues requests for the thread pool, and caches what their handlers give. On the loop.
 *
 * An execution is one run of a handler for one request, and its subscribers are those who await the
 * result. Equal reads share an execution while it is queued. Reads that are caught up are equal if
 * they have the same cache key, whatever their tokens, and share it while it runs too: the changes
 * that are heard meanwhile tell whether its result is new enough for them. Executions of a batched
 * route that queue together go to one thread as a batch. */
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
    const Secret *token;
    bool is_late; /* it came after a change that the execution may not have seen */
} Subscriber;

typedef struct {
    Reply *reply;   /* NULL if it came too late for this execution, and must ask again */
    int64_t index;  /* to report with the reply */
    Rights *rights; /* that the execution found; NULL if it was given them, or needs none */
    bool overtaken; /* a change to the topics of the reply or of `rights` was heard while it ran */
    bool is_from_replica;
} Result;

/* `deliver` is called once for each subscriber that stays, with its `link.data`. */
Batcher *batcher_new(const Application *application, Pool *pool, Cache *cache,
                     void (*deliver)(void *, const Result *));
void batcher_free(Batcher *batcher);

/* False if the queue is full. A request that has `waited` was admitted before, and is never
 * refused. `known` is as in WorkItem. */
G_GNUC_WARN_UNUSED_RESULT
bool batcher_subscribe(Batcher *batcher, Subscriber *subscriber, Request *request,
                       const RequestPolicy *policy, Rights *known, bool waited);

/* Does nothing unless it is subscribed. A queued execution that loses its last subscriber is
 * cancelled, unless it may have been batched with others. */
void batcher_unsubscribe(Batcher *batcher, Subscriber *subscriber);

/* Tells the application of changes, and the running executions, whose results may lack them. */
void batcher_hear(Batcher *batcher, Changes *changes);

/* Call it four times a second: it releases batches that are held behind a slow one. */
void batcher_tick(Batcher *batcher);

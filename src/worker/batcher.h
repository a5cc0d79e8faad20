/* Running handlers for exchanges, and keeping what they give. Equal reads that are still queued
 * share one run. Batcher that gather, and queue together, go to one thread as a group. On the loop.
 */
#pragma once
#include "app/application.h"
#include "worker/cache/cache.h"
#include "worker/thread_pool.h"

typedef struct Batcher Batcher;
typedef struct Execution Execution;

/* An exchange's place in a run. */
typedef struct {
    Execution *execution; /* NULL unless it is in one */
    GList link;
} Subscriber;

typedef struct {
    Reply *reply;
    Digest digest;  /* see Attempt */
    bool overtaken; /* a change to one of its topics was heard while it ran */
} Result;

/* `deliver` gets a seat's `link.data`. */
Batcher *batcher_new(const Application *application, Pool *pool, Cache *cache,
                     void (*deliver)(void *, const Result *));
void batcher_free(Batcher *batcher);

/* False if the queue is full. One that has `waited` is let in all the same. */
G_GNUC_WARN_UNUSED_RESULT
bool batcher_subscribe(Batcher *batcher, Subscriber *subscriber, Request *request,
                       const RequestPolicy *policy, bool waited);
void batcher_unsubscribe(Batcher *batcher, Subscriber *subscriber);

void batcher_hear(Batcher *batcher, Changes *changes);

/* Four times a second. */
void batcher_tick(Batcher *batcher);

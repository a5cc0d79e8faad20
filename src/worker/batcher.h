/* Running handlers for exchanges, and keeping what they give. Equal reads that are still queued
 * share one run. Runs that gather, and queue together, go to one thread as a group. On the loop. */
#pragma once
#include "app/application.h"
#include "worker/cache/cache.h"
#include "worker/thread_pool.h"

typedef struct Runs Runs;
typedef struct Run Run;

/* An exchange's place in a run. */
typedef struct {
    Run *run; /* NULL unless it is in one */
    GList link;
} Seat;

typedef struct {
    Reply *reply;
    Digest digest;  /* see Answer */
    bool overtaken; /* a change to one of its topics was heard while it ran */
} Result;

/* `deliver` gets a seat's `link.data`. */
Runs *runs_new(const Application *application, Pool *pool, Cache *cache,
               void (*deliver)(void *, const Result *));
void runs_free(Runs *runs);

/* False if the queue is full. One that has `waited` is let in all the same. */
G_GNUC_WARN_UNUSED_RESULT
bool runs_join(Runs *runs, Seat *seat, Request *request, const RequestPolicy *policy, bool waited);
void runs_leave(Runs *runs, Seat *seat);

void runs_hear(Runs *runs, Changes *changes);

/* Four times a second. */
void runs_tick(Runs *runs);

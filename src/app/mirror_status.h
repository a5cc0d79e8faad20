/* How a mirror is doing, as a worker last heard. All zero unless the database is one. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t lag;    /* nanoseconds since the copy was known to be up to date */
    int answerer;   /* the database backend whose answers are `allocd mirror`'s; 0 if none runs */
    bool is_behind; /* none runs, or it lags by so much that nobody should wait for it */
} MirrorStatus;

/* The circumstances in which a worker would hand a request on to Nomad. */
typedef struct {
    int64_t wait_left;   /* in nanoseconds; 0 for a request that has not waited here */
    bool is_last_resort; /* no handler will look at it after this */
    bool is_database_down;
} Handover;

/* How a mirror is doing, as a worker last heard. All zero unless the database is one. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t lag;    /* nanoseconds since the copy was known to be up to date */
    int answerer;   /* the database backend whose answers are `allocd mirror`'s; 0 if none runs */
    bool is_behind; /* none runs, or it lags by so much that nobody should wait for it */
} MirrorStatus;

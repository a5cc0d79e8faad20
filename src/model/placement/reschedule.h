/* The reschedule policy: whether and when a failed allocation is replaced. */
#pragma once
#include "base/json/tree.h"

/* `tracker` is the failed allocation's RescheduleTracker in both functions, and may be NULL. */

/* How long after `failed_at` to replace it, in nanoseconds; negative for never. */
int64_t reschedule_delay(const Json *policy, const Json *tracker, int64_t failed_at);

typedef struct {
    const char *alloc_id, *node_id; /* of the one that failed */
    int64_t delay, time;
} Reschedule;

/* The RescheduleTracker of its replacement. */
Json *reschedule_tracker(const Json *policy, const Json *tracker, Reschedule reschedule);

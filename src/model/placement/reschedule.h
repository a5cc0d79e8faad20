/* The reschedule policy: whether and when a failed allocation is replaced. */
#pragma once
#include "base/json/tree.h"

/* How long after `failed_at` to replace it, in nanoseconds; negative for never. */
int64_t reschedule_delay(const Json *policy, const Json *alloc, int64_t failed_at);

/* The RescheduleTracker of its replacement. */
Json *reschedule_tracker(const Json *policy, const Json *alloc, int64_t delay, int64_t now);

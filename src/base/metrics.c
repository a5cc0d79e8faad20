#include "base/metrics.h"

#include <stdatomic.h>

static _Atomic int64_t counts[METRIC_COUNT];

void metric_add(Metric metric, int64_t amount)
{
    atomic_fetch_add_explicit(&counts[metric], amount, memory_order_relaxed);
}

int64_t metric_take(Metric metric)
{
    return atomic_exchange_explicit(&counts[metric], 0, memory_order_relaxed);
}

/* What this process has counted and measured. Safe on any thread. */
#pragma once
#include "base/json/tree.h"

typedef enum {
    METRIC_CACHE_HITS,
    METRIC_CACHE_MISSES,
    METRIC_TOKENS_SIGNED,
    METRIC_SIGNATURE_CHECKS,

    /* Gauges. */
    METRIC_WAITERS,
    METRIC_CACHE_BYTES,
    METRIC_REPLY_BYTES,
    METRIC_COUNT,
} Metric;

void metric_add(Metric metric, int64_t amount);

/* `route` is a constant, or NULL for none. A negative duration is not a latency: it waited. */
void metric_request(const char *route, int status, int64_t duration);
void metric_database_call(int64_t duration);

/* By Prometheus series: what the counters have gained since the last taking, and the gauges. */
Json *metrics_take_counters(void);
Json *metrics_gauges(void);

/* What this process has counted. Safe on any thread. */
#pragma once
#include <stdint.h>

typedef enum {
    METRIC_TOKENS_SIGNED,
    METRIC_SIGNATURE_CHECKS,
    METRIC_COUNT,
} Metric;

void metric_add(Metric metric, int64_t amount);

/* Since the last time that it was taken. */
int64_t metric_take(Metric metric);

/* Work queues by kind, so that no kind can take every thread. */
#pragma once

typedef enum {
    LANE_WRITE,     /* callers' small writes */
    LANE_BULK,      /* the steps of large writes; see sql/core/steps.sql */
    LANE_SCHEDULER, /* making plans and storing them */
    LANE_SLOW,      /* costly reads, which ask for it by RERUN_IN_SLOW_LANE, and calls to Nomad */
    LANE_QUICK,     /* other reads, and effects that seldom take the counter */
    LANE_HEARTBEAT, /* heartbeats and the search for silent nodes, which go before all else */
    LANE_COUNT
} Lane;

/* Work queues by kind, so that no kind can take every thread. src/worker/lane_shares.c has the
 * share of each. */
#pragma once

typedef enum {
    LANE_WRITE,     /* callers' small writes */
    LANE_BULK,      /* the steps of large writes; see sql/core/steps.sql */
    LANE_SCHEDULER, /* making plans and storing them */
    LANE_QUICK,     /* reads, and effects that seldom take the counter */
    LANE_SLOW,      /* costly reads; each token has one there at a time */
    LANE_INQUIRY,   /* reads that must first ask a mirrored Nomad about their token */

    /* These go before all the others, the last one first. */
    LANE_SIGNING,
    LANE_FORWARD,   /* handing requests on to a mirrored Nomad */
    LANE_HEARTBEAT, /* heartbeats and the search for silent nodes */
    LANE_COUNT
} Lane;

/* A row of a route table: which requests it takes, who may make them, and what answers them. */
#pragma once
#include "api/call.h"

/* What becomes of a route in a database that mirrors Nomad. */
typedef enum {
    MIRROR_FORWARDS,
    MIRROR_COPIES, /* the copy answers if it surely can, and otherwise Nomad */
    MIRROR_ANSWERS,
    MIRROR_ANSWERS_OWN_TOKENS, /* and forwards for Nomad's */
} InMirror;

typedef struct {
    Method methods;
    const char *pattern; /* see uri_match */
    Handler handler;
    Need need;
    size_t most_body; /* in bytes; BODY_SMALL unless given */
    Lane lane; /* of one that has effects; to give any but LANE_WRITE says that a GET has some */

    bool waits; /* it is no GET, yet it is a read, and can block */

    /* A GET takes the common read path (see Audience), so its answer must rest only on what it
     * watches, its path, `read_parameters` and the caller's Acl. Otherwise this says why it cannot.
     */
    const char *unshared;

    BatchHandler for_batch; /* in place of `handler` */
    bool takes_turns;       /* see RequestPolicy */

    InMirror in_mirror;
    Topic rests_on; /* the table of Nomad's that a mirror reads for it, if any */
    Topic also_rests_on;
    bool (*is_held)(
        const Request *request); /* whether a mirror can answer this one; NULL for all */

    const char *action; /* its name for an agent, and in the audit trail */
    bool audited;
    Handler on_refusal; /* runs after authorize() gives 403, which is in `error`; may be NULL */
} Route;

#define FOR_ONE_NODE "one node asks, with its own secret, and never twice for the same answer"

static inline const Route *call_route(const Call *call)
{
    return call->policy->route;
}

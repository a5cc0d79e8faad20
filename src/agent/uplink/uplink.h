/* A connection to the server, for the calls of docs/developing/node-protocol.md. They block, so not
 * on the loop; one thread at a time. */
#pragma once
#include "agent/core/context.h"
#include "base/clock.h"

/* The longest pause before a call that failed is made again. */
#define UPLINK_MOST_PAUSE (2 * SECOND)

typedef struct Uplink Uplink;

/* `cancel` must outlive it. */
Uplink *uplink_new(const Agent *agent, const Cancel *cancel);
void uplink_free(Uplink *uplink);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Uplink, uplink_free)

typedef struct {
    const char *path;  /* from /v1; or else after /v1/internal/node/<id> */
    const char *body;  /* makes it a PUT */
    const char *token; /* NULL for the node's secret */
    int64_t timeout;   /* 0 for 15 s */
    int64_t *index;    /* gets X-Nomad-Index; may be NULL */
} UplinkCall;

/* The body of a 200. Any other status is an error with that code. */
G_GNUC_WARN_UNUSED_RESULT Json *uplink_call(Uplink *uplink, UplinkCall call, GError **error);

/* Whether the server gave no answer at all, so that the error says nothing of what was asked. */
bool uplink_is_out(const GError *error);

/* As client_fetch, with the call's path and token. */
G_GNUC_WARN_UNUSED_RESULT
Fetched *uplink_fetch(Uplink *uplink, UplinkCall call, Fetch fetch, GError **error);

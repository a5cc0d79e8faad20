/* One request, as the server hands it to the application and gets it back. */
#pragma once
#include "app/request_policy.h"
#include "app/rerun.h"
#include "app/rights.h"
#include "http/reply.h"

enum { MOST_IN_BATCH = 32 };

/* How far the server has followed the database. */
typedef struct {
    int64_t index; /* of the counter */
    int64_t era;   /* from 1; it rises whenever anything at all may have changed */
} Heard;

typedef struct {
    Request *request;
    RequestPolicy policy;

    /* If the policy is caught up, and then no older than the request. Otherwise zero. */
    Heard heard;
    Rights *known; /* of its token; may be NULL */

    Reply *reply;   /* empty, for the application to fill in */
    GError *error;  /* a failure, or a request for a rerun */
    Rights *rights; /* what the reply rests on; may stay NULL */
} WorkItem;

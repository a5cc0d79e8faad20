/* One request, as the worker hands it to the application and gets it back. */
#pragma once
#include "app/request_policy.h"
#include "app/rerun.h"
#include "app/rights.h"
#include "http/reply.h"

enum { MOST_IN_BATCH = 32 };

/* How far the worker has followed the database. */
typedef struct {
    int64_t index; /* of the counter */
    int64_t era;   /* from 1; it rises whenever anything at all may have changed */
} Heard;

typedef struct {
    Request *request;
    RequestPolicy policy;

    /* Zero unless the policy is caught up. They then include every write before the request. */
    Heard heard;
    Rights *known; /* the cached rights of its token; may be NULL */

    Reply *reply;   /* empty, for the application to fill in */
    GError *error;  /* a failure, or a request for a rerun */
    Rights *rights; /* what the reply rests on; may stay NULL */
} WorkItem;

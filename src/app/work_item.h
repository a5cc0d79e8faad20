/* One request, as the worker hands it to the application and gets it back. */
#pragma once
#include "app/request_policy.h"
#include "app/rerun.h"
#include "app/rights.h"
#include "http/reply.h"

enum { MOST_IN_BATCH = 32 };

typedef struct {
    Request *request;
    RequestPolicy policy;

    Rights *known; /* its caller's cached rights, if the policy is caught up; may be NULL */

    Reply *reply;   /* empty, for the application to fill in */
    GError *error;  /* a failure, or a request for a rerun */
    Rights *rights; /* what the reply rests on; may stay NULL */
} WorkItem;

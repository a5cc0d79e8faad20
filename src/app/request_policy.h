/* How a request is to be served: what can be known from its URI alone, before its handler runs. */
#pragma once
#include "app/lane.h"
#include "base/topic.h"
#include "http/request.h"

/* Who gets the same reply to a read with the same meaning. A read with an audience is "shared": it
 * passes the read barrier, its reply is cached, and equal reads share one run. Its handler is given
 * no `index`, and only the `parameters` of its query. */
typedef enum {
    AUDIENCE_NONE,
    AUDIENCE_ONE_TOKEN,
    AUDIENCE_EQUAL_RIGHTS,
    AUDIENCE_ANYONE,
} Audience;

typedef struct {
    const void *route; /* the application's own */
    const char *name;  /* of the route, for metrics; a constant */
    size_t most_body;  /* in bytes; 0 if the body is of no use, and is passed over */
    Lane lane;
    Audience audience;
    const char *const *parameters; /* with an audience: the names that count; ends with NULL */
    bool is_caught_up; /* it has passed the read barrier, so what the cache holds is new enough */
    bool is_batched;   /* requests of its route that queue together are run as one batch */
    bool takes_turns;  /* a batched write, of which each token has one in the queue at a time */
    bool stale;
    bool read;     /* has no effect, so it may be run again, or once for many callers */
    int64_t index; /* a read waits while its index is at most this; 0 for no waiting */
    int64_t wait;  /* for at most this many nanoseconds, jitter included */

    /* Only in a mirror. */
    bool may_forward;         /* Nomad can answer it too */
    bool is_forwarded;        /* only Nomad can */
    TopicSet mirrored_tables; /* Nomad's, whose copies it reads */

    /* Only for a stream. */
    bool is_under_way; /* its head has been sent */
    bool is_idle;      /* it has sent nothing for a while, so a heartbeat is due */
    int64_t cursor;
} RequestPolicy;

/* Checks the parameters that every read takes, and sets `read`, `index` and `wait`. */
G_GNUC_WARN_UNUSED_RESULT bool request_policy_read(RequestPolicy *policy, const Request *request,
                                                   GError **error);

/* The checked value of per_page; 0 for no limit. */
int32_t request_page_size(const Request *request);

/* The states of a request in a worker, and the legal transitions between them.
 *
 *   an ordinary request   AWAITING_BODY, FIRST_RUN, DONE
 *   a blocking query      FIRST_RUN, then PARKED and RECHECKING in turn, LAST_RUN at its deadline
 *   a stream              FIRST_RUN, then STREAM_SENDING, STREAM_PARKED and STREAM_RUNNING in turn
 *
 * A "run" of a shared read begins at the read barrier, and may end in the cache.
 */
#pragma once
#include <stdbool.h>

typedef enum {
    REQUEST_AWAITING_BODY,
    REQUEST_FIRST_RUN,         /* it is at the barrier, or its handler is queued or running */
    REQUEST_FIRST_RUN_EXPIRED, /* likewise, and its wait is over, so it will not be parked */

    REQUEST_PARKED,     /* until one of its topics changes */
    REQUEST_RECHECKING, /* its handler runs again, to see whether the reply has changed */
    REQUEST_LAST_RUN,   /* its wait is over: the client gets whatever this run gives */

    REQUEST_STREAM_SENDING,       /* a segment is on its way to the client */
    REQUEST_STREAM_SENDING_WOKEN, /* likewise, and the next is due as soon as it has gone */
    REQUEST_STREAM_PARKED,        /* until one of its topics changes, or a heartbeat is due */
    REQUEST_STREAM_RUNNING,       /* its handler makes the next segment */

    REQUEST_DONE, /* answered, or its client has gone */
} RequestState;

/* Aborts unless the transition is legal. Any state may move to REQUEST_DONE, once. */
void request_state_move(RequestState *state, RequestState next);

/* Whether a request in this state counts against its token's max-waiters. */
bool request_state_is_waiting(RequestState state);

/* Whether it is in the index of topics, where a change finds it. */
bool request_state_is_watching(RequestState state);

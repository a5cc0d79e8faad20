#include "worker/request_state.h"

#include <glib.h>

#define TO(state) (1U << REQUEST_##state)

static const struct {
    const char *name;
    unsigned next; /* the states that may follow, besides REQUEST_DONE */
    bool is_waiting, is_watching;
} states[] = {
    [REQUEST_AWAITING_BODY] = {"awaiting body", TO(FIRST_RUN)},
    [REQUEST_FIRST_RUN] = {"first run", TO(FIRST_RUN_EXPIRED) | TO(PARKED) | TO(RECHECKING) |
                                            TO(STREAM_SENDING)},
    [REQUEST_FIRST_RUN_EXPIRED] = {"first run, expired", TO(STREAM_SENDING)},

    [REQUEST_PARKED] = {"parked", TO(RECHECKING) | TO(LAST_RUN), .is_waiting = true,
                        .is_watching = true},
    [REQUEST_RECHECKING] = {"rechecking",
                            TO(PARKED) | TO(RECHECKING) | TO(LAST_RUN) | TO(STREAM_SENDING),
                            .is_waiting = true},
    [REQUEST_LAST_RUN] = {"last run", TO(STREAM_SENDING), .is_waiting = true},

    [REQUEST_STREAM_SENDING] = {"stream sending", TO(STREAM_SENDING_WOKEN) | TO(STREAM_PARKED),
                                .is_waiting = true, .is_watching = true},
    [REQUEST_STREAM_SENDING_WOKEN] = {"stream sending, woken", TO(STREAM_RUNNING),
                                      .is_waiting = true},
    [REQUEST_STREAM_PARKED] = {"stream parked", TO(STREAM_RUNNING), .is_waiting = true,
                               .is_watching = true},
    [REQUEST_STREAM_RUNNING] = {"stream running", TO(STREAM_SENDING), .is_waiting = true},

    [REQUEST_DONE] = {"done"},
};

void request_state_move(RequestState *state, RequestState next)
{
    const bool is_legal =
        next == REQUEST_DONE ? *state != REQUEST_DONE : states[*state].next & (1U << next);
    if (!is_legal)
        g_error("a request cannot move from '%s' to '%s'", states[*state].name, states[next].name);
    *state = next;
}

bool request_state_is_waiting(RequestState state)
{
    return states[state].is_waiting;
}

bool request_state_is_watching(RequestState state)
{
    return states[state].is_watching;
}

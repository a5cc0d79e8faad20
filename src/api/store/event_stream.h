/* The next segment of an event stream, from SQL functions like api.events_start and
 * api.events_after. */
#pragma once
#include "api/call.h"

typedef struct {
    const char *start, *after; /* the functions */
    const char *selection;     /* what `after` takes of the request's topics */
} EventSource;

/* The caller watches whatever brings new events. */
G_GNUC_WARN_UNUSED_RESULT bool event_stream_send(Call *call, EventSource source, GError **error);

/* The one place that decides whether a caller may use a route. It asks the database each time a
 * handler is about to run, so a waiter is judged again when it wakes. */
#pragma once
#include "api/route.h"

/* Fills in the gate's part of the call, and watches what the decision rests on. */
G_GNUC_WARN_UNUSED_RESULT bool gate_admit(Call *call, const Need *need, GError **error);

/* Ends every call, admitted or not: frees what gate_admit filled in. */
void gate_release(Call *call);

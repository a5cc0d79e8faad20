/* Running a route's batch handler for several admitted calls at once. */
#pragma once
#include "api/call.h"

/* Leaves each call with its reply, or its `error`. */
void batch_serve(BatchHandler handler, Call *const *calls, size_t count);

/* Their subjects, as an array for the database. */
char *batch_subjects(Call *const *calls, size_t count);

/* Running a route's group handler for calls that the gate has let in. */
#pragma once
#include "api/route.h"

/* Leaves each call with its reply, or its `error`. */
void batch_serve(BatchHandler handler, Call *const *calls, size_t count);

/* Their subjects, as an array for the database. */
char *batch_subjects(Call *const *calls, size_t count);

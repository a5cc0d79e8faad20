/* Telling the server what has become of allocations, many in one call. What it has not taken is
 * sent again, for as long as it takes; what it refuses is sent alone, so as to hold up no other. On
 * the loop. */
#pragma once
#include "agent/context.h"

Reporter *reporter_new(Agent *agent);

/* Some allocation has news. */
void reporter_wake(Reporter *reporter);

/* Reports every allocation again, since the server may have lost what it was told. */
void reporter_repeat_all(Reporter *reporter);

void reporter_close(Reporter *reporter);

/* After the loop has ended. */
void reporter_free(Reporter *reporter);

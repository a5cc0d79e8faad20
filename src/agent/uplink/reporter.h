/* Sending allocations' reports to the server, many in one call. What the server has not taken is
 * sent again, for as long as it takes. What it refuses is sent alone, so as to hold up no other. On
 * the loop. */
#pragma once
#include "agent/core/context.h"

typedef struct Reporter Reporter;

/* The server has taken a report of an allocation that is not forgotten. */
typedef void (*ReportTaken)(void *data, const Id *id, const Json *report, int64_t revision);

Reporter *reporter_new(const Agent *agent, ReportTaken taken, void *data);

/* It replaces that allocation's earlier report, if one still waits. The reporter keeps a reference.
 */
void reporter_submit(Reporter *reporter, const Id *id, Json *report, int64_t revision);

/* Drops all that it has of an allocation. */
void reporter_forget(Reporter *reporter, const Id *id);

/* Whether a report of that allocation was refused, and none has been taken whole since. */
bool reporter_was_refused(const Reporter *reporter, const Id *id);

void reporter_close(Reporter *reporter);

/* After the loop has ended. */
void reporter_free(Reporter *reporter);

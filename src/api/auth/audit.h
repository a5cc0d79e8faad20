/* Writing a call's row in the audit trail. A route that names an `audited` action gets one row,
 * whatever becomes of the call. */
#pragma once
#include "api/route.h"

/* The entry, for a function that writes the row itself. Borrowed. Set `is_audited` once it has. */
const char *audit_entry(Call *call);

/* Adds to the entry: Task, Detail or NodeID. */
void audit_note(Call *call, const char *name, const char *value);

/* Gives the row's id, or 0. */
G_GNUC_WARN_UNUSED_RESULT
int64_t audit_write(Call *call, bool allowed, const char *outcome, GError **error);

/* For a call that has failed without writing its row. */
void audit_failure(Call *call, const GError *failure);

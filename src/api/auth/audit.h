/* Writing a call's row in the audit trail. A route that names an `audited` action gets one row,
 * whatever becomes of the call. */
#pragma once
#include "api/route.h"

/* The call's entry, with the route's action and the caller filled in. For a handler whose own
 * statement writes the row. */
const AuditEntry *audit_complete(Call *call);

/* The same, as an argument for the database. */
char *audit_text(Call *call);

/* Gives the row's id, or 0. */
G_GNUC_WARN_UNUSED_RESULT
int64_t audit_write(Call *call, bool allowed, const char *outcome, GError **error);

/* Likewise, for a call that another server will allow or refuse. */
G_GNUC_WARN_UNUSED_RESULT
int64_t audit_write_unknown(Call *call, const char *outcome, GError **error);

/* For a call that has failed without writing its row. */
void audit_failure(Call *call, const GError *failure);

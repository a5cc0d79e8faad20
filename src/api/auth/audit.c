#include "api/auth/audit.h"

#include "base/id.h"
#include "base/log.h"

void audit_note(Call *call, const char *name, const char *value)
{
    if (!call->audit)
        call->audit = json_object_new_object();
    if (value)
        js_set_string(call->audit, name, value);
}

const char *audit_entry(Call *call)
{
    const Route *route = call->policy->route;
    Id id;
    audit_note(call, "Action", route->action);
    audit_note(call, "Source", call->request->source);
    if (call->caller) {
        audit_note(call, "AccessorID", call->caller->accessor_id);
        audit_note(call, "Caller", call->caller->workload);
    }
    audit_note(call, "AllocID",
               call->subject && id_parse(call->subject, &id, NULL) ? id.text : NULL);
    return js_text(call->audit);
}

int64_t audit_write(Call *call, bool allowed, const char *outcome, GError **error)
{
    g_autoptr(Rows) row = db_call(call->db, "api.audit",
                                  DB_ARGS(audit_entry(call), DB_BOOL(allowed), outcome), error);
    call->is_audited = row != NULL;
    return row ? rows_int(row, 0, "id") : 0;
}

void audit_failure(Call *call, const GError *failure)
{
    const Route *route = call->policy->route;
    const int status = error_status(failure);
    g_autofree char *outcome = g_strdup_printf(
        "%d %s", status, status < ERR_INTERNAL ? failure->message : "the server failed");
    g_autoptr(GError) error = NULL;
    if (route->audited && !call->is_audited && !audit_write(call, false, outcome, &error))
        log_error("an audit row is lost", "path", call->request->path, "cause", error->message);
}

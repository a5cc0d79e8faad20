#include "api/auth/audit.h"

#include "base/id.h"
#include "base/log.h"

const AuditEntry *audit_complete(Call *call)
{
    AuditEntry *entry = &call->audit;
    Id id;
    audit_note(&entry->action, call_route(call)->action);
    audit_note(&entry->source, call->request->source);
    if (call->caller) {
        audit_note(&entry->accessor_id, call->caller->accessor_id);
        audit_note(&entry->caller, call->caller->workload);
    }
    if (call->subject && id_parse(call->subject, &id, NULL))
        audit_note(&entry->alloc_id, id.text);
    return entry;
}

char *audit_text(Call *call)
{
    g_autoptr(Json) json = contract_encode(audit_entry_members, audit_complete(call));
    return g_strdup(js_text(json));
}

static int64_t write_row(Call *call, const char *allowed, const char *outcome, GError **error)
{
    g_autofree char *entry = audit_text(call);
    g_autoptr(Rows) row = db_call(call->db, "api.audit", DB_ARGS(entry, allowed, outcome), error);
    call->is_audited = row != NULL;
    return row ? rows_int(row, 0, "id") : 0;
}

int64_t audit_write(Call *call, bool allowed, const char *outcome, GError **error)
{
    return write_row(call, DB_BOOL(allowed), outcome, error);
}

int64_t audit_write_unknown(Call *call, const char *outcome, GError **error)
{
    return write_row(call, NULL, outcome, error);
}

void audit_failure(Call *call, const GError *failure)
{
    const int status = error_status(failure);
    g_autofree char *outcome = g_strdup_printf(
        "%d %s", status, status < ERR_INTERNAL ? failure->message : "the server failed");
    g_autoptr(GError) error = NULL;
    if (call_route(call)->audited && !call->is_audited &&
        !audit_write(call, false, outcome, &error))
        log_error("an audit row is lost", "path", call->request->path, "cause", error->message);
}

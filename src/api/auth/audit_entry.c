#include "api/auth/audit_entry.h"

const Member audit_entry_members[] = {
    {"Action", FIELD(AuditEntry, action)},
    {"Source", FIELD(AuditEntry, source), MAY_BE_ABSENT},
    {"AccessorID", FIELD(AuditEntry, accessor_id), MAY_BE_ABSENT},
    {"Caller", FIELD(AuditEntry, caller), MAY_BE_ABSENT},
    {"AllocID", FIELD(AuditEntry, alloc_id), MAY_BE_ABSENT},
    {"NodeID", FIELD(AuditEntry, node_id), MAY_BE_ABSENT},
    {"Task", FIELD(AuditEntry, task), MAY_BE_ABSENT},
    {"Detail", FIELD(AuditEntry, detail), MAY_BE_ABSENT},
    {0},
};

void audit_note(const char **field, const char *value)
{
    if (value)
        contract_set_text(field, value);
}

void audit_entry_clear(AuditEntry *entry)
{
    contract_clear(audit_entry_members, entry);
}

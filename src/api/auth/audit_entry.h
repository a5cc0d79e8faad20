/* What a row of the audit trail says of a call, as state.audit takes it. */
#pragma once
#include "model/schema/contract.h"

/* It owns its fields: set them with audit_note. Any but `action` may be NULL. */
typedef struct {
    const char *action;
    const char *source;      /* the client's address */
    const char *accessor_id; /* of the caller's token */
    const char *caller;      /* a name for a caller that has no token in this database */
    const char *alloc_id, *node_id, *task;
    const char *detail; /* such as the signal, or the command */
} AuditEntry;

extern const Member audit_entry_members[];

/* Sets a field of an entry to a copy of `value`, unless that is NULL. */
void audit_note(const char **field, const char *value);

void audit_entry_clear(AuditEntry *entry);

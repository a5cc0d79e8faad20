/* Finding out who is asking: a token of ours, a workload, or in a mirror a token of Nomad's. */
#pragma once
#include "api/call.h"

/* What else authorize() needs from the database, which one call fetches together with the caller.
 */
typedef struct {
    const char *object_kind, *object_id; /* may be NULL */
    bool with_namespaces;
} Question;

/* `facts` gets the row of api.access_facts. Release the result with rights_unref. */
G_GNUC_WARN_UNUSED_RESULT
Caller *caller_find(const Call *call, const Question *question, Rows **facts, GError **error);

/* The same row, for a call whose caller is known. Its columns about a caller mean nothing. */
G_GNUC_WARN_UNUSED_RESULT
Rows *caller_ask(const Call *call, const Question *question, GError **error);

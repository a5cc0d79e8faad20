/* Finding out who is asking: a token of ours, a workload, or in a mirror a token of Nomad's. */
#pragma once
#include "api/route.h"

/* What else the gate wants of the database, in the same call. */
typedef struct {
    const char *object_kind, *object_id; /* may be NULL */
    bool with_namespaces;
} Question;

/* `facts` gets the row of api.access_facts. The result is let go of with rights_unref. */
G_GNUC_WARN_UNUSED_RESULT
Caller *caller_find(const Call *call, const Question *question, Rows **facts, GError **error);

/* What a handler is given: one request, its caller, and the reply to fill in. */
#pragma once
#include "api/auth/audit_entry.h"
#include "api/auth/need.h"
#include "api/options.h"
#include "app/work_item.h"
#include "db/db.h"
#include "model/acl/acl.h"

#define ANONYMOUS_POLICY "anonymous"

/* Who is asking. Without a token it is the anonymous caller, who holds that policy. */
typedef struct {
    Rights rights;
    char *accessor_id; /* NULL for the anonymous caller, and for a workload */
    char *workload;    /* its name in the audit trail, if it is one */
    char **policies;   /* the names that it holds, whether they exist or not */
    Acl *acl;
    Json *archives; /* for management: where each deleted namespace's records are, by its name */
} Caller;

/* One run of a handler. */
typedef struct {
    const ApiOptions *options;
    const Request *request;
    const RequestPolicy *policy;
    const char *subject; /* what filled the blank in the route's pattern */
    Db *db;
    Reply *reply;
    GError *error; /* in a batch: why this one failed */

    /* authorize() fills these in, as the route's need says. A handler must keep within them. */
    Caller *caller; /* NULL if it is unknown */
    char *namespace;
    char **namespaces;      /* read it with authorize_namespaces */
    DeferredCheck deferred; /* what the handler has yet to check */
    int64_t as_of;          /* the index at which authorize() found something not to exist; or 0 */

    TopicSet further_tables; /* of a mirror: that it must hold too, though they may lag a moment */

    AuditEntry audit; /* what the handler has noted so far; see auth/audit.h */
    bool is_audited;  /* its row is written */
} Call;

/* Blocks, on a pool thread. Unless its route names a `lane`, a handler for GET must have no effect:
 * it may be run again. */
typedef bool (*Handler)(Call *call, GError **error);

/* Answers one or more of the first calls with one statement, and gives how many. It may refuse one
 * by setting its `error`. If it gives 0, it has touched no reply. */
typedef size_t (*BatchHandler)(Call *const *calls, size_t count, GError **error);

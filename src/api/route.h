/* What a handler file declares, and what its handlers are given. */
#pragma once
#include "api/router.h"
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
    Heard heard;
    const char *subject; /* what filled the blank in the route's pattern */
    Db *db;
    Reply *reply;
    GError *error; /* in a group: why this one failed */

    /* The gate fills these in, as the route's need says. A handler must keep within them. */
    Caller *caller; /* NULL if it is unknown */
    char *namespace;
    char **namespaces;
    int64_t as_of; /* the gate's own: the index at which it found something not to exist */

    Json *audit; /* see audit.h */
    bool is_audited;
} Call;

/* Blocks, on a pool thread. Unless `unordered`, a handler for GET must have no effect: it may be
 * run again. */
typedef bool (*Handler)(Call *call, GError **error);

/* Answers one or more of the first calls with one statement, and gives how many. It may refuse one
 * by setting its `error`. If it gives 0, it has touched no reply. */
typedef size_t (*BatchHandler)(Call *const *calls, size_t count, GError **error);

typedef enum {
    NEED_MANAGEMENT,

    /* The two that are public. For NEED_NOTHING a token is not even looked at. For NEED_CALLER one
     * that is given must be good, and the handler shows only what belongs to `caller`. */
    NEED_NOTHING,
    NEED_CALLER,

    /* Management, or else the subject is the caller's own token; a policy that it holds, or
     * `anonymous`; a namespace in which it has some right. */
    NEED_OWN_TOKEN,
    NEED_OWN_POLICY,
    NEED_OWN_NAMESPACE,

    /* A capability in the namespace that the request names, which goes to `namespace`. */
    NEED_IN_NAMESPACE,

    /* The same, for a request whose body is a job that may name the namespace. */
    NEED_IN_JOB_NAMESPACE,

    /* The same, or for `*` anywhere. `namespaces` gets those where it is held; NULL for all. */
    NEED_ACROSS_NAMESPACES,

    /* A capability in the namespace of the object whose id is the subject. That goes to
     * `namespace` and `namespaces`; the first is NULL if there is no such object. */
    NEED_ON_ALLOC,
    NEED_ON_PAST_ALLOC, /* collected or not */
    NEED_ON_EVAL,

    /* The same, where a group handler finds the namespace and calls authorize_found. */
    NEED_ON_FOUND_ALLOC,

    /* A level in a scope. With a capability, `namespaces` gets all those where that is held. */
    NEED_SCOPE,

    /* A use of the variable whose path is the subject, in the namespace of the query or the body,
     * which goes to `namespace`. */
    NEED_ON_VARIABLE,

    /* A right to any variable. `namespaces` gets the one that the request names; NULL for `*`. */
    NEED_SOME_VARIABLE,

    /* The secret of the node whose id is the subject, in place of a token. */
    NEED_NODE_ITSELF,

    /* The migrate token of the allocation whose id is the subject. */
    NEED_MIGRATE_TOKEN,
} NeedKind;

typedef struct {
    NeedKind kind;
    Capabilities any_of;
    bool conceals; /* an object that is not the caller's to see is missing, instead of 403 */
    Capabilities and_one_of; /* on an object; may be empty */
    VariableCapability use;
    Scope scope;
    Level level;
} Need;

/* What becomes of a route in a database that mirrors Nomad. */
typedef enum {
    MIRROR_FORWARDS,
    MIRROR_ANSWERS,
    MIRROR_ANSWERS_OWN_TOKENS, /* and forwards for Nomad's */
} InMirror;

typedef struct {
    Method methods;
    const char *pattern; /* see uri_match */
    Handler handler;
    Need need;
    size_t most_body; /* in bytes; BODY_SMALL unless given */
    bool unordered;   /* it has effects, yet seldom takes the counter: it queues with the reads */

    bool waits; /* it is no GET, yet it is a read, and can block */

    bool cached; /* its answer rests only on what it watches, its URI and the caller's Acl */
    BatchHandler for_batch; /* in place of `handler` */

    InMirror in_mirror;
    bool (*is_held)(
        const Request *request); /* whether a mirror can answer this one; NULL for all */

    const char *action; /* its name for an agent, and in the audit trail */
    bool audited;
    Handler on_refusal; /* runs after the gate's 403, which is in `error`; may be NULL */
} Route;

/* Each ends with a zeroed entry. Of the patterns that match, the most precise wins. */
extern const Route alloc_list_routes[], alloc_routes[], history_routes[], monitoring_routes[],
    keyring_routes[], signing_routes[], variable_routes[], client_routes[], relay_call_routes[],
    eval_routes[], job_change_routes[], job_routes[], namespace_routes[], node_call_routes[],
    node_routes[], service_routes[], system_routes[], policy_routes[], token_routes[],
    stop_routes[], transition_routes[];

/* All of those; ends with NULL. */
extern const Route *const route_tables[];

#include "api/auth/authorize.h"

#include "api/auth/audit.h"
#include "api/auth/caller.h"
#include "api/proxy/to_agent.h"
#include "base/id.h"
#include "base/text.h"
#include "model/identity/node_grant.h"
#include "model/job/node_reach.h"

#include <string.h>

static const char *object_kind(const Need *need)
{
    return need->kind == NEED_ON_ALLOC        ? "alloc"
           : need->kind == NEED_ON_PAST_ALLOC ? "past alloc"
           : need->kind == NEED_ON_EVAL       ? "eval"
                                              : NULL;
}

static const char *requested_namespace(const Call *call)
{
    return request_text(call->request, "namespace", "default");
}

static bool wants_every_namespace(const Call *call)
{
    return g_str_equal(requested_namespace(call), "*");
}

static bool lists_namespaces(const Call *call, const Need *need)
{
    return need->kind == NEED_SCOPE
               ? need->any_of != 0
               : need->kind == NEED_ACROSS_NAMESPACES && wants_every_namespace(call);
}

/* For management, a deleted namespace's name leads to its archive until the name is used again. */
static const char *requested_archive(const Call *call)
{
    const char *name = requested_namespace(call);
    const char *archive = js_as_string(js_member(call->caller->archives, name));
    if (archive)
        reply_watch(call->reply, TOPIC_NAMESPACE, name);
    return archive;
}

static bool admit_in_namespace(Call *call, const Need *need)
{
    const char *archive = requested_archive(call);
    call->namespace = g_strdup(archive ? archive : requested_namespace(call));
    return wants_every_namespace(call)
               ? acl_allows_somewhere(call->caller->acl, need->any_of)
               : acl_allows(call->caller->acl, call->namespace, need->any_of);
}

static void keep_within(Call *call, const char *namespace)
{
    call->namespaces = g_strdupv((char *[]){(char *)namespace, NULL});
}

static void list_allowed(Call *call, const Need *need, const Rows *facts)
{
    if (acl_is_management(call->caller->acl))
        return;
    g_autoptr(GStrvBuilder) allowed = g_strv_builder_new();
    g_autoptr(Json) names = js_parse(rows_text(facts, 0, "namespaces"));
    JS_EACH_ITEM (names, name)
        if (acl_allows(call->caller->acl, js_as_string(name.value), need->any_of))
            g_strv_builder_add(allowed, js_as_string(name.value));
    reply_watch(call->reply, TOPIC_NAMESPACES, NULL);
    call->as_of = rows_int(facts, 0, "index");
    call->namespaces = g_strv_builder_end(allowed);
}

static bool admit_across_namespaces(Call *call, const Need *need, const Rows *facts)
{
    if (!admit_in_namespace(call, need))
        return false;
    if (wants_every_namespace(call))
        list_allowed(call, need, facts);
    else if (g_str_equal(call->namespace, requested_namespace(call)))
        keep_within(call, call->namespace);
    else /* some records may not have reached the archive yet */
        call->namespaces =
            g_strdupv((char *[]){call->namespace, (char *)requested_namespace(call), NULL});
    return true;
}

static char *peek_namespace(const Call *call, const char *outer)
{
    g_autoptr(Json) value = request_peek(call->request, outer, "Namespace");
    const char *name = js_as_string(value);
    return name && *name ? g_strdup(name) : NULL;
}

/* A namespace in the query wins over one in the body, as in Nomad. A body that cannot be read is
 * the handler's to refuse. */
static const char *adopt_namespace_of_body(Call *call)
{
    char *name = g_strdup(request_text(call->request, "namespace", NULL));
    name = name ? name : peek_namespace(call, NULL);
    name = name ? name : peek_namespace(call, "Job");
    return call->namespace = name ? name : g_strdup("default");
}

static bool admit_node(const Call *call, GError **error)
{
    const char *secret = call->request->token;
    Id id;
    if (!secret || !id_parse(call->subject, &id, NULL))
        return fail(error, ERR_DENIED, "Permission denied");
    const Digest digest = digest_of(secret, strlen(secret));
    reply_watch(call->reply, TOPIC_NODE, id.text);
    g_autoptr(Rows) row = db_call(call->db, "api.node_is", DB_ARGS(id.text, digest.hex), error);
    return row && (rows_bool(row, 0, "genuine") || fail(error, ERR_DENIED, "Permission denied"));
}

static bool admit_migration(Call *call, GError **error)
{
    g_auto(Target) target = {0};
    g_autoptr(GError) failure = NULL;
    Id id;
    if (id_parse(call->subject, &id, NULL) && target_find(call, id.text, NULL, &target, &failure)) {
        g_autoptr(Secret) right = migrate_token(id.text, target.secret);
        call->namespace = secret_equal(right, call->request->token) ? g_strdup("") : NULL;
    }
    if (failure && error_status(failure) >= ERR_INTERNAL)
        return fail(error, error_status(failure), "%s", failure->message);
    if (call->namespace)
        audit_note(&call->audit.caller, "migrate token");
    return call->namespace || fail(error, ERR_DENIED, "Permission denied");
}

static bool admit_on_object(Call *call, const Need *need, const char *namespace)
{
    if (namespace && acl_allows(call->caller->acl, namespace, need->any_of) &&
        (!need->and_one_of || acl_allows(call->caller->acl, namespace, need->and_one_of))) {
        call->namespace = g_strdup(namespace);
        keep_within(call, namespace);
        return true;
    }
    keep_within(call, NULL); /* none, where NULL would mean all */
    return !namespace || need->conceals;
}

static bool is_met(Call *call, const Need *need, const Rows *facts)
{
    const Caller *caller = call->caller;
    const bool management = acl_is_management(caller->acl);
    switch (need->kind) {
    case NEED_MANAGEMENT:
        return management;
    case NEED_NOTHING:
    case NEED_CALLER:
        return true;
    case NEED_OWN_TOKEN:
        return management ||
               (caller->accessor_id && !g_ascii_strcasecmp(caller->accessor_id, call->subject));
    case NEED_OWN_POLICY:
        return management || g_str_equal(call->subject, ANONYMOUS_POLICY) ||
               g_strv_contains((const char *const *)caller->policies, call->subject);
    case NEED_OWN_NAMESPACE:
        return acl_sees_namespace(caller->acl, call->subject);
    case NEED_IN_NAMESPACE:
        return admit_in_namespace(call, need);
    case NEED_ACROSS_NAMESPACES:
        return admit_across_namespaces(call, need, facts);
    case NEED_IN_JOB_NAMESPACE:
        return acl_allows_somewhere(caller->acl, need->any_of) &&
               acl_allows(caller->acl, adopt_namespace_of_body(call), need->any_of);
    case NEED_ON_VARIABLE:
        return acl_lists_some_variable(caller->acl) &&
               acl_allows_variable(caller->acl, adopt_namespace_of_body(call), call->subject,
                                   need->use);
    case NEED_SOME_VARIABLE:
        if (!wants_every_namespace(call))
            keep_within(call, requested_namespace(call));
        return acl_lists_some_variable(caller->acl);
    case NEED_SCOPE:
        if (need->any_of)
            list_allowed(call, need, facts);
        return acl_allows_scope(caller->acl, need->scope, need->level);
    case NEED_NODE_ITSELF:
    case NEED_MIGRATE_TOKEN:
    case NEED_ON_FOUND_ALLOC:
        return false; /* these are decided elsewhere */
    case NEED_ON_ALLOC:
    case NEED_ON_PAST_ALLOC:
    case NEED_ON_EVAL:
        if (!admit_on_object(call, need, rows_text(facts, 0, "object_namespace")))
            return false;
        call->as_of = call->namespace ? 0 : rows_int(facts, 0, "index");
        return true;
    }
    return false;
}

/* `facts` stays NULL if the database need not be asked. */
static bool find_caller(Call *call, const Need *need, Rows **facts, GError **error)
{
    Id id;
    const char *kind = object_kind(need);
    if ((kind || need->kind == NEED_ON_FOUND_ALLOC) && !id_parse(call->subject, &id, error))
        return fail_within(error, "%s lookup failed",
                           need->kind == NEED_ON_EVAL ? "eval" : "alloc");

    const Question question = {kind, kind ? id.text : NULL, lists_namespaces(call, need)};
    if (!call->caller)
        return (call->caller = caller_find(call, &question, facts, error)) != NULL;
    if (!kind && (!question.with_namespaces || acl_is_management(call->caller->acl)))
        return true;
    return (*facts = caller_ask(call, &question, error)) != NULL;
}

/* It follows from the need, so that a new route cannot forget to declare it. */
static DeferredCheck deferred_check(const Need *need)
{
    const bool in_namespace =
        need->kind == NEED_IN_NAMESPACE || need->kind == NEED_IN_JOB_NAMESPACE;
    if (need->kind == NEED_ON_FOUND_ALLOC)
        return DEFERRED_ALLOC;
    if (in_namespace && (need->any_of & CAP_SUBMIT_JOB) && !need->starts_no_job)
        return DEFERRED_JOB;
    if (in_namespace && (need->any_of & CAP_DISPATCH_JOB))
        return DEFERRED_DISPATCH;
    if (need->kind == NEED_ACROSS_NAMESPACES || (need->kind == NEED_SCOPE && need->any_of))
        return DEFERRED_NAMESPACES;
    if (need->kind == NEED_CALLER || need->kind == NEED_SOME_VARIABLE)
        return DEFERRED_RECORDS;
    return DEFERRED_NONE;
}

/* Records that a deferred check has passed. Returns true. */
static bool pass(Call *call, DeferredCheck check)
{
    if (call->deferred == check)
        call->deferred = DEFERRED_NONE;
    return true;
}

bool authorize(Call *call, GError **error)
{
    const Need *need = &call_route(call)->need;
    call->deferred = deferred_check(need);
    if (need->kind == NEED_NOTHING)
        return true;
    if (need->kind == NEED_NODE_ITSELF)
        return admit_node(call, error);
    if (need->kind == NEED_MIGRATE_TOKEN)
        return admit_migration(call, error);

    g_autoptr(Rows) facts = NULL;
    if (!find_caller(call, need, &facts, error))
        return false;
    return call->deferred == DEFERRED_ALLOC || is_met(call, need, facts) ||
           fail(error, ERR_DENIED, "Permission denied");
}

bool authorize_found(Call *call, const char *namespace, GError **error)
{
    g_clear_pointer(&call->namespace, g_free);
    g_clear_pointer(&call->namespaces, g_strfreev);
    if (!admit_on_object(call, &call_route(call)->need, namespace))
        return fail(error, ERR_DENIED, "Permission denied");
    return pass(call, DEFERRED_ALLOC);
}

/* `act` is the subject of the refusal's sentence. */
static bool admit_to_node(const Call *call, const Json *job, const char *act, GError **error)
{
    if (!job_reaches_node(job) ||
        acl_allows(call->caller->acl, call->namespace, CAP_ALLOC_NODE_EXEC))
        return true;
    g_autofree char *namespace = text_excerpt(call->namespace);
    return fail(error, ERR_DENIED,
                "Permission denied: this job reaches the node itself, as raw_exec does, so %s also "
                "needs the capability alloc-node-exec in namespace %s",
                act, namespace);
}

bool authorize_job(Call *call, const Json *job, GError **error)
{
    return admit_to_node(call, job, "submitting it", error) && pass(call, DEFERRED_JOB);
}

/* The prefix becomes part of ${NOMAD_JOB_ID} and its kin, which a job may interpolate into a shell
 * command. Unlike meta and the payload, it is input that the job's author never agreed to take. */
bool authorize_dispatch(Call *call, const Json *parent, const char *id_prefix, GError **error)
{
    const bool is_plain =
        !id_prefix[strspn(id_prefix, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.")];
    const char *act = "an IdPrefixTemplate with more than letters, digits, '-', '_' and '.'";
    return (is_plain || admit_to_node(call, parent, act, error)) && pass(call, DEFERRED_DISPATCH);
}

const char *const *authorize_namespaces(Call *call)
{
    pass(call, DEFERRED_NAMESPACES);
    return (const char *const *)call->namespaces;
}

const Caller *authorize_records(Call *call)
{
    pass(call, DEFERRED_RECORDS);
    return call->caller;
}

bool authorize_confirm(const Call *call, GError **error)
{
    return call->deferred == DEFERRED_NONE ||
           fail(error, ERR_INTERNAL, "the handler of %s skipped its part of the authorisation",
                call_route(call)->pattern);
}

void authorize_release(Call *call)
{
    /* An object or namespace that was made after `as_of` is missing from the reply, so the
     * reply's index must not be later than that. */
    if (call->as_of && call->reply->index_kind == INDEX_READ && !call->reply->is_mirrored)
        call->reply->index = MIN(call->reply->index, call->as_of);

    if (call->caller)
        rights_unref((Rights *)g_steal_pointer(&call->caller));
    audit_entry_clear(&call->audit);
    g_free(call->namespace);
    g_strfreev(call->namespaces);
}

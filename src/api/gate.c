#include "api/gate.h"

#include "api/audit.h"
#include "api/keyring.h"
#include "api/relay.h"
#include "api/upstream.h"
#include "base/id.h"
#include "model/grant.h"
#include "model/shapes.h"
#include "model/token_signing.h"

#include <string.h>

#define ANONYMOUS_POLICY "anonymous"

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

/* `claims` gets those of a workload's identity, if the token is one. */
static Rows *fetch_facts(const Call *call, const Need *need, bool is_nomads, Json **claims,
                         GError **error)
{
    const char *kind = object_kind(need);
    Id id;
    if (kind && !id_parse(call->subject, &id, error)) {
        fail_within(error, "%s lookup failed", need->kind == NEED_ON_EVAL ? "eval" : "alloc");
        return NULL;
    }

    const char *token = is_nomads ? NULL : call->request->token;
    if (token_is_jwt(token)) {
        if (!(*claims = keyring_verify(call->options, call->db, token, error)))
            return NULL;
        return db_call(call->db, "api.workload_facts",
                       DB_ARGS(js_string(*claims, "nomad_allocation_id"),
                               js_string(*claims, "nomad_job_id"), js_string(*claims, "nomad_task"),
                               DB_BOOL(lists_namespaces(call, need)), kind, kind ? id.text : NULL),
                       error);
    }
    const Digest digest = token ? digest_of(token, strlen(token)) : (Digest){""};
    return db_call(call->db, "api.access_facts",
                   DB_ARGS(token ? digest.hex : NULL, kind, kind ? id.text : NULL,
                           DB_BOOL(lists_namespaces(call, need))),
                   error);
}

/* Rules that do not parse were written by hand. They may hold a deny, so they cannot be skipped. */
static bool add_policy(GPtrArray *policies, const char *name, const char *rules, GError **error)
{
    g_autoptr(GError) fault = NULL;
    Policy *policy = policy_parse(rules, &fault);
    if (!policy)
        return fail(error, ERR_INTERNAL, "the stored policy '%s' is invalid: %s", name,
                    fault->message);
    g_ptr_array_add(policies, policy);
    return true;
}

static bool identify(Call *call, const Rows *facts, bool is_workload, GError **error)
{
    Caller *caller = &call->caller;
    caller->accessor_id = is_workload ? NULL : g_strdup(rows_text(facts, 0, "accessor_id"));
    if (caller->accessor_id)
        reply_watch(call->reply, "token/%s", caller->accessor_id);

    g_autoptr(Json) held = js_parse(rows_text(facts, 0, "policies"));
    g_autoptr(GPtrArray) policies = g_ptr_array_new_with_free_func((GDestroyNotify)policy_free);
    char **name = caller->policies = g_new0(char *, js_length(held) + 1);
    JS_EACH_MEMBER (held, policy) {
        *name++ = g_strdup(policy.name);
        reply_watch(call->reply, "policy/%s", policy.name);
        if (policy.value && !add_policy(policies, policy.name, js_as_string(policy.value), error))
            return false;
    }
    call->reply->good_until = is_workload ? 0 : rows_int(facts, 0, "expires_at");
    caller->acl = !is_workload && rows_bool(facts, 0, "management") ? acl_new_management()
                                                                    : acl_new(policies);
    return true;
}

static void identify_workload(Call *call, const Json *claims, const Rows *facts)
{
    const char *alloc_id = js_string(claims, "nomad_allocation_id");
    g_autofree char *name = g_strconcat("workload ", alloc_id, NULL);
    acl_add_workload(call->caller.acl, js_string(claims, "nomad_namespace"),
                     js_string(claims, "nomad_job_id"), rows_text(facts, 0, "task_group"),
                     js_string(claims, "nomad_task"));
    audit_note(call, "Caller", name);
    call->reply->good_until = js_int(claims, "exp") * SECOND;
    reply_watch(call->reply, "alloc/%s", alloc_id);
    reply_watch(call->reply, "policies");
}

/* It replaces the anonymous caller that the facts are about. Rules that allocd cannot read may hold
 * a deny, so they refuse the caller. */
static bool identify_by_nomad(Call *call, GError **error)
{
    g_autoptr(Json) answer = upstream_identify(call, error);
    g_autoptr(GPtrArray) policies = g_ptr_array_new_with_free_func((GDestroyNotify)policy_free);
    JS_EACH_MEMBER (js_member(answer, "Rules"), rules)
        if (!add_policy(policies, rules.name, js_as_string(rules.value), error))
            return false;
    acl_free(call->caller.acl);
    call->caller.acl = js_bool(answer, "Management") ? acl_new_management() : acl_new(policies);
    call->reply->good_until = js_int(answer, "GoodUntil");
    return answer != NULL;
}

static bool lacks_anonymous_policy(const Rows *facts)
{
    g_autoptr(Json) held = js_parse(rows_text(facts, 0, "policies"));
    return !js_member(held, ANONYMOUS_POLICY);
}

static bool admit_in_namespace(Call *call, const Need *need)
{
    call->namespace = g_strdup(requested_namespace(call));
    return wants_every_namespace(call)
               ? acl_allows_somewhere(call->caller.acl, need->any_of)
               : acl_allows(call->caller.acl, call->namespace, need->any_of);
}

static void keep_within(Call *call, const char *namespace)
{
    call->namespaces = g_strdupv((char *[]){(char *)namespace, NULL});
}

static void list_allowed(Call *call, const Need *need, const Rows *facts)
{
    if (acl_is_management(call->caller.acl))
        return;
    g_autoptr(GStrvBuilder) allowed = g_strv_builder_new();
    g_autoptr(Json) names = js_parse(rows_text(facts, 0, "namespaces"));
    JS_EACH_ITEM (names, name)
        if (acl_allows(call->caller.acl, js_as_string(name.value), need->any_of))
            g_strv_builder_add(allowed, js_as_string(name.value));
    reply_watch(call->reply, "namespaces");
    call->as_of = rows_int(facts, 0, "index");
    call->namespaces = g_strv_builder_end(allowed);
}

static bool admit_across_namespaces(Call *call, const Need *need, const Rows *facts)
{
    if (!admit_in_namespace(call, need))
        return false;
    if (wants_every_namespace(call))
        list_allowed(call, need, facts);
    else
        keep_within(call, call->namespace);
    return true;
}

/* The query counts first, as in Nomad. A body that cannot be read is the handler's to refuse. */
static const char *adopt_namespace_of_body(Call *call)
{
    g_autoptr(Json) body = request_json(call->request, NULL);
    const char *name = request_text(call->request, "namespace", "");
    if (body && shape_check(&namespace_of_job_shape, body, NULL)) {
        name = *name ? name : js_string(body, "Namespace");
        name = *name ? name : js_string(js_member(body, "Job"), "Namespace");
    }
    return call->namespace = g_strdup(*name ? name : "default");
}

static bool admit_node(const Call *call, GError **error)
{
    const char *secret = call->request->token;
    Id id;
    if (!secret || !id_parse(call->subject, &id, NULL))
        return fail(error, ERR_DENIED, "Permission denied");
    const Digest digest = digest_of(secret, strlen(secret));
    reply_watch(call->reply, "node/%s", id.text);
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
        audit_note(call, "Caller", "migrate token");
    return call->namespace || fail(error, ERR_DENIED, "Permission denied");
}

static bool admit_on_object(Call *call, const Need *need, const Rows *facts)
{
    const char *namespace = rows_text(facts, 0, "object_namespace");
    if (namespace && acl_allows(call->caller.acl, namespace, need->any_of) &&
        (!need->and_one_of || acl_allows(call->caller.acl, namespace, need->and_one_of))) {
        call->namespace = g_strdup(namespace);
        keep_within(call, namespace);
        return true;
    }
    call->as_of = rows_int(facts, 0, "index");
    call->concealed = namespace != NULL;
    return !namespace || need->conceals;
}

static bool is_met(Call *call, const Need *need, const Rows *facts)
{
    const Caller *caller = &call->caller;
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
        return false;
    case NEED_ON_ALLOC:
    case NEED_ON_PAST_ALLOC:
    case NEED_ON_EVAL:
        return admit_on_object(call, need, facts);
    }
    return false;
}

bool gate_admit(Call *call, const Need *need, GError **error)
{
    if (need->kind == NEED_NOTHING)
        return true;
    if (need->kind == NEED_NODE_ITSELF)
        return admit_node(call, error);
    if (need->kind == NEED_MIGRATE_TOKEN)
        return admit_migration(call, error);

    g_autoptr(Json) claims = NULL;
    bool is_ours = true;
    if (upstream_is_set() && !upstream_is_own_token(call, &is_ours, error))
        return false;
    g_autoptr(Rows) facts = fetch_facts(call, need, !is_ours, &claims, error);
    if (!facts || !identify(call, facts, claims != NULL, error))
        return false;
    if (!is_ours && (call->request->token || lacks_anonymous_policy(facts)) &&
        !identify_by_nomad(call, error))
        return false;
    if (claims)
        identify_workload(call, claims, facts);
    return is_met(call, need, facts) || fail(error, ERR_DENIED, "Permission denied");
}

void gate_release(Call *call)
{
    /* What was made after the gate looked is not in the reply, so its index must not cover it. */
    if (call->as_of && call->reply->index_kind == INDEX_READ)
        call->reply->index = MIN(call->reply->index, call->as_of);

    g_free(call->caller.accessor_id);
    g_strfreev(call->caller.policies);
    g_clear_pointer(&call->caller.acl, acl_free);
    json_object_put(call->audit);
    g_free(call->namespace);
    g_strfreev(call->namespaces);
}

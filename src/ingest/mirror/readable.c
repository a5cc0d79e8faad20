#include "ingest/mirror/readable.h"

#include "base/log.h"
#include "model/schema/keys.h"
#include "nomad/token_inquiry.h"

static bool has_every_right(const Json *token)
{
    return js_bool(token, "HasNoAcls") || (js_has(token, "Rules") && js_bool(token, "Management"));
}

static char *rights_of(Json *token)
{
    return g_strdup(has_every_right(token) ? "all" : js_text(js_member(token, "Rules")));
}

static Acl *acl_of(const Json *token, GError **error)
{
    if (has_every_right(token))
        return acl_new_management();
    g_autoptr(GPtrArray) policies = g_ptr_array_new_with_free_func((GDestroyNotify)policy_free);
    JS_EACH_MEMBER (js_member(token, "Rules"), rules) {
        Policy *policy = policy_parse(js_as_string(rules.value), error);
        if (!policy) {
            fail_within(error, "the policy '%s' of the mirror's token", rules.name);
            return NULL;
        }
        g_ptr_array_add(policies, policy);
    }
    return acl_new(policies);
}

static bool take_namespace(Json *namespace, void *named, GError **error)
{
    if (!key_is_name(js_string(namespace, "Name")))
        return fail(error, ERR_INVALID, "a namespace has no valid Name");
    js_append(named, json_object_get(namespace));
    return true;
}

bool readable_find(Readable *readable, const Upstream *upstream, HttpClient *client, GError **error)
{
    ListReader reader = {take_namespace, readable->namespaces = json_object_new_array()};
    g_autoptr(Fetched) reply = nomad_list(upstream, client, "/v1/namespaces", &reader, error);
    if (!reply)
        return false;
    if (!*fetched_header(reply, "x-nomad-index"))
        return fail(error, ERR_INVALID,
                    "GET /v1/namespaces has no X-Nomad-Index: this is not Nomad");
    readable->namespaces_index = fetched_index(reply);

    if (!(readable->token = token_inquire(client, upstream->address, upstream->token, error)) ||
        !(readable->acl = acl_of(readable->token, error)))
        return false;
    return acl_allows_somewhere(readable->acl, CAP_READ_JOB) ||
           fail(error, ERR_DENIED, "Nomad lets the token read no jobs");
}

void readable_clear(Readable *readable)
{
    json_object_put(readable->token);
    json_object_put(readable->namespaces);
    acl_free(readable->acl);
    *readable = (Readable){0};
}

char *readable_rights(const Readable *readable)
{
    return rights_of(readable->token);
}

bool readable_confirm(const char *rights, const Upstream *upstream, HttpClient *client,
                      GError **error)
{
    g_autoptr(Json) token = token_inquire(client, upstream->address, upstream->token, error);
    g_autofree char *now = token ? rights_of(token) : NULL;
    return now &&
           (g_str_equal(now, rights) || fail(error, ERR_DENIED, "the token's rights have changed"));
}

bool readable_allows(const Readable *readable, TableId id, const char *namespace)
{
    if (id == TABLE_NODES)
        return acl_allows_scope(readable->acl, SCOPE_NODE, LEVEL_READ);
    for (size_t i = 0; i < G_N_ELEMENTS(tables[id].needs) && tables[id].needs[i]; i++)
        if (namespace ? !acl_allows(readable->acl, namespace, tables[id].needs[i])
                      : !acl_allows_everywhere(readable->acl, tables[id].needs[i]))
            return false;
    return true;
}

bool readable_has_namespace(const Readable *readable, const char *name)
{
    JS_EACH_ITEM (readable->namespaces, namespace)
        if (g_str_equal(js_string(namespace.value, "Name"), name))
            return true;
    return false;
}

char **readable_namespaces(const Readable *readable, TableId id, bool by_name)
{
    if (!by_name && readable_allows(readable, id, NULL))
        return NULL;
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    JS_EACH_ITEM (id == TABLE_NODES ? NULL : readable->namespaces, namespace)
        if (readable_allows(readable, id, js_string(namespace.value, "Name")))
            g_strv_builder_add(names, js_string(namespace.value, "Name"));
    return g_strv_builder_end(names);
}

void readable_report(const Readable *readable)
{
    static const struct {
        TableId id;
        const char *reads;
    } wants[] = {{TABLE_ALLOCS, "reads of other namespaces, and of all at once"},
                 {TABLE_JOBS, "reads of jobs"},
                 {TABLE_NODES, "reads of nodes"}};
    static bool was_told[G_N_ELEMENTS(wants)];

    for (size_t i = 0; i < G_N_ELEMENTS(wants); i++) {
        const TableId id = wants[i].id;
        if (was_told[i] || readable_allows(readable, id, NULL))
            continue;
        was_told[i] = true;
        g_autofree char *right =
            g_strconcat(tables[id].right, id == TABLE_NODES ? "" : " in every namespace", NULL);
        log_warn("the mirror's token lacks a right, so Nomad answers some reads", "right", right,
                 "forwarded", wants[i].reads);
    }
}

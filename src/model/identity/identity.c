#include "model/identity/identity.h"

#include "base/clock.h"
#include "base/id.h"
#include "model/alloc/declared_services.h"
#include "model/job/job.h"

#include <string.h>

#define DEFAULT "default"

Json *identity_block(const Json *task, const char *name)
{
    if (g_str_equal(name, DEFAULT))
        return js_member(task, "Identity");
    JS_EACH_ITEM (js_member(task, "Identities"), block)
        if (g_str_equal(js_string(block.value, "Name"), name))
            return block.value;
    return NULL;
}

char *identity_file(const Json *block)
{
    const char *name = js_string(block, "Name");
    if (!js_bool(block, "File"))
        return NULL;
    if (*js_string(block, "Filepath"))
        return g_strdup(js_string(block, "Filepath"));
    return g_str_equal(name, DEFAULT) ? g_strdup("secrets/nomad_token")
                                      : g_strconcat("secrets/nomad_", name, ".jwt", NULL);
}

char *identity_variable(const Json *block)
{
    const char *name = js_string(block, "Name");
    if (!js_bool(block, "Env"))
        return NULL;
    return g_str_equal(name, DEFAULT) ? g_strdup("NOMAD_TOKEN")
                                      : g_strconcat("NOMAD_TOKEN_", name, NULL);
}

char *identity_vault_name(const Json *task)
{
    return g_strconcat("vault_", js_string(js_member(task, "Vault"), "Cluster"), NULL);
}

static void add_name(Json *list, const Json *alloc, const char *task, const char *service,
                     const Json *block)
{
    Json *name = js_append(list, json_object_new_object());
    js_set_string(name, "AllocID", js_string(alloc, "ID"));
    js_set_string(name, "Task", task);
    js_set_string(name, "Service", service);
    js_set_string(name, "Identity", js_string(block, "Name"));
}

static const char *service_name(const Json *service)
{
    return js_string(js_member(service, "Registration"), "ServiceName");
}

Json *identity_list(const Json *alloc, const Json *node)
{
    Json *list = json_object_new_array();
    JS_EACH_ITEM (js_member(alloc_group(alloc), "Tasks"), task) {
        const Json *own = js_member(task.value, "Identity");
        if (js_bool(own, "Env") || js_bool(own, "File") || js_member(task.value, "Secrets"))
            add_name(list, alloc, js_string(task.value, "Name"), "", own);
        JS_EACH_ITEM (js_member(task.value, "Identities"), block)
            add_name(list, alloc, js_string(task.value, "Name"), "", block.value);
    }
    g_autoptr(Json) services = alloc_services(alloc, node, "/");
    JS_EACH_ITEM (services, service)
        if (js_member(service.value, "Identity"))
            add_name(list, alloc, js_string(service.value, "Task"), service_name(service.value),
                     js_member(service.value, "Identity"));
    return list;
}

/* The name is worked out here, so that a node cannot choose it. */
static Json *service_block(const Json *name, const Json *alloc, const Json *node)
{
    g_autoptr(Json) services = alloc_services(alloc, node, "/");
    JS_EACH_ITEM (services, service) {
        Json *block = js_member(service.value, "Identity");
        if (block && g_str_equal(js_string(block, "Name"), js_string(name, "Identity")) &&
            g_str_equal(js_string(service.value, "Task"), js_string(name, "Task")) &&
            g_str_equal(service_name(service.value), js_string(name, "Service")))
            return json_object_get(block);
    }
    return NULL;
}

static const char *claimed_job(const Json *job)
{
    return js_string(job, *js_string(job, "ParentID") ? "ParentID" : "ID");
}

static void set_unless_empty(Json *claims, const char *name, const char *value)
{
    if (*value)
        js_set_string(claims, name, value);
}

static char *expand_claim(const char *text, const Json *alloc, const Json *task, const Json *node)
{
    const Json *job = js_member(alloc, "Job"), *vault = js_member(task, "Vault");
    const char *const values[][2] = {{"${job.region}", js_string(job, "Region")},
                                     {"${job.namespace}", js_string(job, "Namespace")},
                                     {"${job.id}", claimed_job(job)},
                                     {"${job.node_pool}", js_string(job, "NodePool")},
                                     {"${group.name}", js_string(alloc, "TaskGroup")},
                                     {"${alloc.id}", js_string(alloc, "ID")},
                                     {"${task.name}", js_string(task, "Name")},
                                     {"${node.id}", js_string(node, "ID")},
                                     {"${node.datacenter}", js_string(node, "Datacenter")},
                                     {"${node.pool}", js_string(node, "NodePool")},
                                     {"${node.class}", js_string(node, "NodeClass")},
                                     {"${vault.cluster}", js_string(vault, "Cluster")},
                                     {"${vault.namespace}", js_string(vault, "Namespace")},
                                     {"${vault.role}", js_string(vault, "Role")}};
    GString *out = g_string_new(NULL);
    while (*text) {
        size_t row = 0;
        while (row < G_N_ELEMENTS(values) && !g_str_has_prefix(text, values[row][0]))
            row++;
        if (row == G_N_ELEMENTS(values)) {
            g_string_append_c(out, *text++);
        } else {
            g_string_append(out, values[row][1]);
            text += strlen(values[row][0]);
        }
    }
    return g_string_free(out, FALSE);
}

static void claim_for_vault(Json *claims, const Json *alloc, const Json *task, const Json *node,
                            const IdentityOptions *options)
{
    const Json *vault = js_member(task, "Vault");
    set_unless_empty(claims, "vault_namespace", js_string(vault, "Namespace"));
    set_unless_empty(claims, "vault_role", js_string(vault, "Role"));

    g_autofree char *prefix = g_strconcat(js_string(vault, "Cluster"), ".", NULL);
    g_autoptr(Json) extra = json_object_new_object();
    JS_EACH_MEMBER (options->vault_claims, claim) {
        g_autofree char *value = expand_claim(js_as_string(claim.value), alloc, task, node);
        if (g_str_has_prefix(claim.name, prefix))
            js_set_string(extra, claim.name + strlen(prefix), value);
    }
    if (js_length(extra))
        js_set(claims, "extra_claims", g_steal_pointer(&extra));
}

static Json *standard_claims(Json *block, const IdentityOptions *options, int64_t now)
{
    Json *claims = json_object_new_object(), *audience = js_member(block, "Audience");
    const Id id = id_random();
    js_set_string(claims, "jti", id.text);
    js_set_int(claims, "iat", now / SECOND);
    js_set_int(claims, "nbf", now / SECOND);
    if (js_int(block, "TTL"))
        js_set_int(claims, "exp", now / SECOND + js_int(block, "TTL") / SECOND);
    if (options->issuer)
        js_set_string(claims, "iss", options->issuer);
    if (audience)
        js_set(claims, "aud", js_copy(js_length(audience) == 1 ? js_item(audience, 0) : audience));
    return claims;
}

Json *identity_claims(const Json *name, const Json *alloc, const Json *node,
                      const IdentityOptions *options, int64_t now, const char **rejection)
{
    const char *service = js_string(name, "Service"), *identity = js_string(name, "Identity");
    const Json *job = js_member(alloc, "Job"), *group = alloc_group(alloc);
    const Json *task = group_task(group, js_string(name, "Task"));
    g_autoptr(Json) block = *service ? service_block(name, alloc, node)
                                     : json_object_get(identity_block(task, identity));
    *rejection = !alloc                                                  ? "allocation not found"
                 : status_has_finished(js_string(alloc, "ClientStatus")) ? "allocation has finished"
                 : !task && (*js_string(name, "Task") || !*service)      ? "task not found"
                 : !block                                                ? "identity not found"
                                                                         : NULL;
    if (*rejection)
        return NULL;

    const char *workload = *service ? service : js_string(task, "Name");
    g_autofree char *subject =
        g_strjoin(":", js_string(job, "Region"), js_string(alloc, "Namespace"), claimed_job(job),
                  js_string(alloc, "TaskGroup"), workload, identity, NULL);
    Json *claims = standard_claims(block, options, now);
    js_set_string(claims, "sub", subject);
    js_set_string(claims, "nomad_namespace", js_string(alloc, "Namespace"));
    js_set_string(claims, "nomad_allocation_id", js_string(alloc, "ID"));
    js_set_string(claims, "nomad_job_id", claimed_job(job));
    js_set_string(claims, *service ? "nomad_service" : "nomad_task", workload);

    const Json *consul = js_member(js_member(task, "Consul") ? task : group, "Consul");
    g_autofree char *for_vault = identity_vault_name(task);
    if (g_str_has_prefix(identity, "consul"))
        set_unless_empty(claims, "consul_namespace", js_string(consul, "Namespace"));
    if (!*service && js_member(task, "Vault") && g_str_equal(identity, for_vault))
        claim_for_vault(claims, alloc, task, node, options);
    return claims;
}

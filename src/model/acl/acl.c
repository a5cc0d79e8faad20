#include "model/acl/acl.h"

#include "model/acl/policy_rules.h"

#include <string.h>

/* Joins a namespace and a variable's path into one name. It is in no namespace's name, and it sorts
 * before all that is. */
#define JOINT "\x01"

/* Is in the name of a deleted namespace's archive, such as `prod~3`, and in no namespace's. */
#define ARCHIVE_MARK '~'

/* A table maps a label to the grants of all its rules. */
struct Acl {
    bool management;
    GHashTable *namespaces, *variables;
    GPtrArray *implicit; /* of a workload: the joined names of its own variables */
    unsigned scopes[SCOPE_OPERATOR + 1];
};

static const BlockKind scope_blocks[] = {
    [SCOPE_NODE] = BLOCK_NODE, [SCOPE_AGENT] = BLOCK_AGENT, [SCOPE_OPERATOR] = BLOCK_OPERATOR};

static unsigned rule_grants(const Rule *rule)
{
    unsigned grants = rule->disposition ? rule->disposition->grants : 0;
    for (guint i = 0; rule->capabilities && i < rule->capabilities->len; i++) {
        const Term *term = rule->capabilities->pdata[i];
        grants |= term->grants | GRANT_SOMETHING;
    }
    return grants;
}

/* Takes the label. */
static void table_merge(GHashTable *table, char *label, unsigned grants)
{
    grants |= GPOINTER_TO_UINT(g_hash_table_lookup(table, label));
    g_hash_table_insert(table, label, GUINT_TO_POINTER(grants));
}

static void add_namespace(Acl *acl, const Rule *rule)
{
    table_merge(acl->namespaces, g_strdup(rule->label), rule_grants(rule));
    for (guint i = 0; rule->paths && i < rule->paths->len; i++) {
        const Rule *path = rule->paths->pdata[i];
        table_merge(acl->variables, g_strconcat(rule->label, JOINT, path->label, NULL),
                    rule_grants(path));
    }
}

static void add_policy(Acl *acl, const Policy *policy)
{
    for (guint i = 0; i < policy->rules->len; i++) {
        const Rule *rule = policy->rules->pdata[i];
        if (rule->kind == BLOCK_NAMESPACE)
            add_namespace(acl, rule);
        for (Scope scope = 0; scope <= SCOPE_OPERATOR; scope++)
            if (rule->kind == scope_blocks[scope])
                acl->scopes[scope] |= rule_grants(rule);
    }
}

Acl *acl_new(const GPtrArray *policies)
{
    Acl *acl = g_new0(Acl, 1);
    acl->namespaces = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    acl->variables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; policies && i < policies->len; i++)
        add_policy(acl, policies->pdata[i]);
    return acl;
}

Acl *acl_new_management(void)
{
    Acl *acl = acl_new(NULL);
    acl->management = true;
    return acl;
}

void acl_add_workload(Acl *acl, const char *namespace, const char *job, const char *group,
                      const char *task)
{
    const char *const steps[] = {"jobs", job, group, task};
    g_autoptr(GString) name = g_string_new(namespace);
    g_string_append(name, JOINT "nomad");
    acl->implicit = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < G_N_ELEMENTS(steps) && *steps[i]; i++) {
        g_string_append_printf(name, "/%s", steps[i]);
        g_ptr_array_add(acl->implicit, g_strdup(name->str));
        /* The job a/b must not pass for the group b of the job a. */
        if (strchr(steps[i], '/')) {
            g_ptr_array_set_size(acl->implicit, (int)i);
            break;
        }
    }
}

void acl_free(Acl *acl)
{
    if (!acl)
        return;
    g_hash_table_unref(acl->namespaces);
    g_hash_table_unref(acl->variables);
    g_clear_pointer(&acl->implicit, g_ptr_array_unref);
    g_free(acl);
}

/* How many of the name's bytes the glob spells out, or -1 if it does not match. The earliest place
 * for each part between stars is as good as any, so nothing is tried twice. */
static ptrdiff_t glob_closeness(const char *glob, const char *name)
{
    const char *end = name + strlen(name);
    size_t length = strcspn(glob, "*");
    if (!glob[length] || strncmp(glob, name, length) != 0)
        return -1;

    for (size_t spelt = length;; spelt += length) {
        glob += length + 1;
        name += length;
        length = strcspn(glob, "*");
        if (length > (size_t)(end - name))
            return -1;
        if (!glob[length])
            return g_str_equal(end - length, glob) ? (ptrdiff_t)(spelt + length) : -1;
        name = memmem(name, end - name, glob, length);
        if (!name)
            return -1;
    }
}

/* The grants of the label that equals the name, or else of the closest glob. Of equally close
 * globs, the last in byte order counts. */
static unsigned table_find(GHashTable *table, const char *name)
{
    void *label = NULL, *grants = NULL;
    if (!strchr(name, '*') && g_hash_table_lookup_extended(table, name, NULL, &grants))
        return GPOINTER_TO_UINT(grants);

    struct {
        const char *glob;
        ptrdiff_t closeness;
        unsigned grants;
    } best = {""};
    GHashTableIter each;
    g_hash_table_iter_init(&each, table);
    while (g_hash_table_iter_next(&each, &label, &grants)) {
        const ptrdiff_t closeness = glob_closeness(label, name);
        if (closeness > best.closeness ||
            (closeness == best.closeness && strcmp(label, best.glob) > 0)) {
            best.glob = label;
            best.closeness = closeness;
            best.grants = GPOINTER_TO_UINT(grants);
        }
    }
    return best.grants;
}

static bool grants_any(unsigned grants, unsigned wanted)
{
    return (grants & wanted) && !(grants & GRANT_DENY);
}

bool acl_is_management(const Acl *acl)
{
    return acl->management;
}

bool acl_allows(const Acl *acl, const char *namespace, Capabilities any_of)
{
    if (strchr(namespace, ARCHIVE_MARK))
        return acl->management;
    const unsigned implicit = acl->implicit ? CAP_AS_WORKLOAD : 0;
    return acl->management || grants_any(table_find(acl->namespaces, namespace) | implicit, any_of);
}

bool acl_allows_somewhere(const Acl *acl, Capabilities any_of)
{
    void *grants = NULL;
    GHashTableIter each;
    g_hash_table_iter_init(&each, acl->namespaces);
    while (g_hash_table_iter_next(&each, NULL, &grants))
        if (grants_any(GPOINTER_TO_UINT(grants), any_of))
            return true;
    return acl->management || (acl->implicit && (any_of & CAP_AS_WORKLOAD));
}

bool acl_allows_everywhere(const Acl *acl, Capabilities any_of)
{
    bool is_everywhere = g_hash_table_contains(acl->namespaces, "*");
    void *grants = NULL;
    GHashTableIter each;
    g_hash_table_iter_init(&each, acl->namespaces);
    while (g_hash_table_iter_next(&each, NULL, &grants))
        is_everywhere &= grants_any(GPOINTER_TO_UINT(grants), any_of);
    return acl->management || is_everywhere;
}

bool acl_sees_namespace(const Acl *acl, const char *namespace)
{
    return acl_allows(acl, namespace, GRANT_SOMETHING);
}

bool acl_allows_scope(const Acl *acl, Scope scope, Level level)
{
    const bool is_barred = level > LEVEL_WRITE && (acl->scopes[scope] & GRANT_NO_CAPABILITY);
    return acl->management || (!is_barred && grants_any(acl->scopes[scope], 1U << level));
}

bool acl_allows_variable(const Acl *acl, const char *namespace, const char *path,
                         VariableCapability capability)
{
    if (acl->management)
        return true;
    /* With a second joint, part of a path could pass for the end of a namespace. */
    if (strchr(namespace, *JOINT) || strchr(path, *JOINT))
        return false;
    g_autofree char *name = g_strconcat(namespace, JOINT, path, NULL);
    const bool is_own = acl->implicit &&
                        g_ptr_array_find_with_equal_func(acl->implicit, name, g_str_equal, NULL) &&
                        acl_allows(acl, namespace, CAP_AS_WORKLOAD);
    const unsigned implicit = is_own ? 1U << VARIABLE_READ | 1U << VARIABLE_LIST : 0;
    return grants_any(table_find(acl->variables, name) | implicit, 1U << capability);
}

bool acl_lists_some_variable(const Acl *acl)
{
    return acl->management || acl->implicit || g_hash_table_size(acl->variables) > 0;
}

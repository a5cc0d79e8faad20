/* Any text is either refused with its line, or is a policy that can be shown and enforced. */
#include "base/json/text.h"
#include "model/acl/acl.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void append(void *text, const char *json)
{
    g_string_append(text, json);
}

static void check_json(const Policy *policy)
{
    g_autoptr(GString) text = g_string_new(NULL);
    policy_write_json(policy, append, text);
    g_autoptr(GString) checked = g_string_new(NULL);
    g_assert(js_check(text->str, text->len, checked, NULL, NULL));
}

/* A policy that is held twice allows what it does once. */
static void check_decisions(Policy *policy)
{
    static const char *const names[] = {"default", "prod-web", "a", "", "*", "project/a/b"};
    g_autoptr(GPtrArray) policies = g_ptr_array_new();
    g_ptr_array_add(policies, policy);
    g_autoptr(Acl) once = acl_new(policies);
    g_ptr_array_add(policies, policy);
    g_autoptr(Acl) twice = acl_new(policies);

    g_assert(!acl_is_management(once));
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        const char *name = names[i];
        const bool reads = acl_allows(once, name, CAP_READ_JOB);
        g_assert(reads == acl_allows(twice, name, CAP_READ_JOB));
        g_assert(!reads || acl_sees_namespace(once, name));
        g_assert(!reads || acl_allows_somewhere(once, CAP_READ_JOB));
        g_assert(!acl_allows_variable(once, "default", name, VARIABLE_READ) ||
                 acl_allows_variable(twice, "default", name, VARIABLE_LIST));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    g_autoptr(GError) error = NULL;
    g_autoptr(Policy) policy = policy_parse(text ? text : "", &error);
    if (policy) {
        g_assert(!error);
        check_json(policy);
        check_decisions(policy);
    } else {
        g_assert(error_status(error) == ERR_INVALID);
        g_assert(g_str_has_prefix(error->message, "line "));
        g_assert(g_utf8_validate(error->message, -1, NULL) && !strchr(error->message, '\n'));
    }
    return 0;
}

#include "model/acl/namespace.h"

#include "base/text.h"
#include "model/schema/keys.h"
#include "model/schema/validation_errors.h"

#include <string.h>

enum { MAX_DESCRIPTION_BYTES = 256, MAX_BLOCK_KIB = 64 };

static void check_size(const Json *namespace, const char *block, ValidationErrors *faults)
{
    if (strlen(js_text(js_member(namespace, block))) > MAX_BLOCK_KIB << 10)
        validation_errors_add(faults, "%s is larger than the limit of %d KiB", block,
                              MAX_BLOCK_KIB);
}

static void check_no_enterprise_blocks(const Json *namespace, ValidationErrors *faults)
{
    if (js_member(namespace, "NodePoolConfiguration"))
        validation_errors_add(
            faults, "invalid node pool configuration: Node Pools Governance is unlicensed.");
    if (js_member(namespace, "VaultConfiguration"))
        validation_errors_add(faults,
                              "invalid vault configuration: Multi-Cluster Vault is unlicensed.");
    if (js_member(namespace, "ConsulConfiguration"))
        validation_errors_add(faults,
                              "invalid consul configuration: Multi-Cluster Consul is unlicensed.");
}

bool namespace_check(const Json *namespace, GError **error)
{
    g_auto(ValidationErrors) faults = {0};
    g_autofree char *name = text_excerpt(js_string(namespace, "Name"));
    if (!key_is_name(js_string(namespace, "Name")))
        validation_errors_add(&faults, "invalid name %s. Must match regex ^[a-zA-Z0-9-]{1,%d}$",
                              name, KEY_MAX_NAME);
    if (strlen(js_string(namespace, "Description")) > MAX_DESCRIPTION_BYTES)
        validation_errors_add(&faults, "description longer than %d", MAX_DESCRIPTION_BYTES);
    check_size(namespace, "Meta", &faults);
    check_size(namespace, "Capabilities", &faults);
    check_no_enterprise_blocks(namespace, &faults);

    g_autofree char *heading = g_strconcat("Invalid namespace ", name, NULL);
    if (!validation_errors_none(&faults, heading, error))
        return false;

    g_autofree char *quota = text_excerpt(js_string(namespace, "Quota"));
    return !*js_string(namespace, "Quota") ||
           fail(error, ERR_INVALID, "namespace %s using non-existent quota %s", name, quota);
}

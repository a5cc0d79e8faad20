/* What is wrong with the identities, secrets and vault block of a group or a task. */
#include "base/clock.h"
#include "base/os/signals.h"
#include "base/text.h"
#include "model/identity/identity.h"
#include "model/identity/variable.h"
#include "model/job/job.h"
#include "model/job/steps.h"
#include "model/schema/keys.h"

#include <string.h>

#define WORD G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"

enum { MAX_NAME = 128, MAX_PATH = 1024, MAX_AUDIENCE_BYTES = 1024 };

static bool is_made_of(const char *text, const char *allowed)
{
    return *text && strlen(text) <= MAX_NAME && !text[strspn(text, allowed)];
}

static const char *fault_in_delivery(const Json *block)
{
    const char *mode = js_string(block, "ChangeMode"), *signal = js_string(block, "ChangeSignal");
    const char *path = js_string(block, "Filepath");
    if (*mode && !g_str_equal(mode, "noop") && !g_str_equal(mode, "restart") &&
        !g_str_equal(mode, "signal"))
        return "change_mode must be noop, signal or restart";
    if (g_str_equal(mode, "signal") ? !signal_number(signal) : *signal)
        return "change_mode = \"signal\" and the name of a signal in change_signal go together";
    if (*path && (!js_bool(block, "File") || !path_stays_inside(path)))
        return "filepath needs file = true, and must be inside the task's directory";
    return NULL;
}

static const char *fault_in_identity(const Json *block, bool is_default)
{
    const int64_t ttl = js_int(block, "TTL");
    size_t size = 0;
    JS_EACH_ITEM (js_member(block, "Audience"), audience)
        size += strlen(js_as_string(audience.value)) + 3;
    if (!is_made_of(js_string(block, "Name"), WORD "-"))
        return "it needs a name of 1 to 128 letters, digits, - and _";
    if (is_default != g_str_equal(js_string(block, "Name"), "default"))
        return "the name \"default\" belongs to the task's first identity without a name";
    if (is_default && ttl)
        return "ttl for default identity not yet supported";
    if (ttl && (ttl < 2 * SECOND || ttl > HOUR * 24 * 365 * 10))
        return "ttl must be between 2s and ten years";
    if (!ttl && g_str_has_prefix(js_string(block, "Name"), "vault_"))
        return "it needs a ttl, since Vault soon refuses a token that never expires";
    return size > MAX_AUDIENCE_BYTES ? "aud is over the limit of 1 KiB" : fault_in_delivery(block);
}

static void check_identity(const JobPart *part, const Json *block, bool is_default)
{
    g_autofree char *name = text_excerpt(js_string(block, "Name"));
    const char *fault = block ? fault_in_identity(block, is_default) : NULL;
    if (fault)
        part_fault(part, "identity %s: %s", name, fault);
}

static void check_options(const JobPart *part, const Json *secret, const char *only)
{
    g_autofree char *name = text_excerpt(js_string(secret, "Name"));
    JS_EACH_MEMBER (js_member(secret, "Config"), option)
        if (!g_str_equal(option.name, only) || !js_as_string(option.value))
            part_fault(part, "secret %s: its config takes only `%s`, a string", name, only);
    if (js_member(secret, "Env"))
        part_fault(part, "secret %s: %s provider cannot use the env block", name,
                   js_string(secret, "Provider"));
}

static void check_provider(const JobPart *part, const Json *secret)
{
    const Json *config = js_member(secret, "Config");
    const char *provider = js_string(secret, "Provider"), *path = js_string(secret, "Path");
    const char *namespace = js_string(config, "namespace"), *engine = js_string(config, "engine");
    g_autofree char *name = text_excerpt(js_string(secret, "Name"));
    g_autofree char *excerpt = text_excerpt(provider);
    g_autoptr(GError) error = NULL;

    if (g_str_equal(provider, "nomad")) {
        check_options(part, secret, "namespace");
        if (*path && !variable_check_path(path, &error))
            part_fault(part, "secret %s: %s", name, error->message);
        if (*path == '/' || strstr(path, "//"))
            part_fault(part, "secret %s: path cannot start with a slash or have two in a row",
                       name);
        if (*namespace && !key_is_name(namespace))
            part_fault(part, "secret %s: its namespace is not a valid name", name);
    } else if (g_str_equal(provider, "vault")) {
        check_options(part, secret, "engine");
        if (!js_member(part->task, "Vault"))
            part_fault(part, "secret %s: the vault provider needs a vault block", name);
        if (*engine && !g_str_equal(engine, "kv") && !g_str_equal(engine, "kv_v2"))
            part_fault(part, "secret %s: engine must be kv or kv_v2", name);
        if (*path && (strlen(path) > MAX_PATH || !path_stays_inside(path) || strpbrk(path, "(){}")))
            part_fault(part,
                       "secret %s: path cannot contain template delimiters or parenthesis, `..`, "
                       "or a slash at either end, and takes up to %d bytes",
                       name, MAX_PATH);
    } else {
        part_fault(part, "secret %s: unknown secret provider type: %s; allocd has nomad and vault",
                   name, excerpt);
    }
}

static void check_secrets(const JobPart *part)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    JS_EACH_ITEM (js_member(part->task, "Secrets"), secret) {
        const char *name = js_string(secret.value, "Name");
        if (!is_made_of(name, WORD))
            part_fault(part, "secret name must match regex ^[a-zA-Z0-9_]{1,128}$");
        else if (!g_hash_table_add(seen, (char *)name))
            part_fault(part, "Duplicate secret \"%s\" found", name);
        if (!*js_string(secret.value, "Path"))
            part_fault(part, "secret path cannot be empty");
        check_provider(part, secret.value);
    }
}

void job_validate_identities(const JobPart *part)
{
    JS_EACH_ITEM (js_member(part->self, "Services"), service)
        check_identity(part, js_member(service.value, "Identity"), false);
    if (!part->task)
        return;

    check_identity(part, js_member(part->task, "Identity"), true);
    JS_EACH_ITEM (js_member(part->task, "Identities"), block) {
        check_identity(part, block.value, false);
        const Json *first = identity_block(part->task, js_string(block.value, "Name"));
        if (first != block.value)
            part_fault(part, "identity %zu repeats a name", block.position + 1);
    }
    const Json *vault = js_member(part->task, "Vault");
    if (vault && !is_made_of(js_string(vault, "Cluster"), WORD "-"))
        part_fault(part, "vault.cluster must be 1 to 128 letters, digits, - and _");
    check_secrets(part);
}

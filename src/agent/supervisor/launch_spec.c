#include "agent/supervisor/launch_spec.h"

#include "base/crypto/secret.h"

void launch_spec_free(LaunchSpec *spec)
{
    for (char **word = spec->arguments; word && *word; word++)
        secret_free(*word);
    g_free(spec->arguments);
    g_free(spec->command);
    g_free(spec->work_dir);
    json_object_put(spec->environment);
    g_free(spec->directory);
    g_free(spec->account);
    g_strfreev(spec->identity_files);
    if (spec->logs) {
        g_free(spec->logs->alloc_directory);
        g_free(spec->logs->task_name);
    }
    g_free(spec->logs);
    g_free(spec->status_file);
    g_free(spec);
}

static Json *encode_list(char *const *strings)
{
    Json *json = json_object_new_array();
    for (; strings && *strings; strings++)
        js_append(json, json_object_new_string(*strings));
    return json;
}

char **launch_spec_list(const Json *strings)
{
    g_autoptr(GStrvBuilder) list = g_strv_builder_new();
    JS_EACH_ITEM (strings, item)
        if (js_as_string(item.value))
            g_strv_builder_add(list, js_as_string(item.value));
    return g_strv_builder_end(list);
}

static Json *encode_account(const Account *account)
{
    Json *json = json_object_new_object();
    js_set_int(json, "Uid", account->uid);
    js_set_int(json, "Gid", account->gid);
    Json *groups = js_set(json, "Groups", json_object_new_array());
    for (size_t i = 0; i < account->group_count; i++)
        js_append(groups, json_object_new_int64(account->groups[i]));
    return json;
}

static Account *decode_account(const Json *json)
{
    Account *account = g_new(Account, 1);
    *account = (Account){(uid_t)js_int(json, "Uid"), (gid_t)js_int(json, "Gid")};
    JS_EACH_ITEM (js_member(json, "Groups"), group)
        if (account->group_count < G_N_ELEMENTS(account->groups))
            account->groups[account->group_count++] = (gid_t)json_object_get_int64(group.value);
    return account;
}

static Json *encode_logs(const LogSpec *logs)
{
    Json *json = json_object_new_object();
    js_set_string(json, "Root", logs->alloc_directory);
    js_set_string(json, "Name", logs->task_name);
    js_set_int(json, "MaxFiles", logs->max_files);
    js_set_int(json, "MaxBytes", logs->max_bytes);
    return json;
}

static LogSpec *decode_logs(const Json *json)
{
    LogSpec *logs = g_new(LogSpec, 1);
    *logs = (LogSpec){g_strdup(js_string(json, "Root")), g_strdup(js_string(json, "Name")),
                      js_int(json, "MaxFiles"), js_int(json, "MaxBytes")};
    return logs;
}

Json *launch_spec_encode(const LaunchSpec *spec)
{
    Json *json = json_object_new_object();
    js_set(json, "Arguments", encode_list(spec->arguments));
    js_set_string(json, "Command", spec->command);
    js_set_string(json, "WorkDir", spec->work_dir ? spec->work_dir : "");
    js_set(json, "Environment", json_object_get(spec->environment));
    js_set_string(json, "Directory", spec->directory);
    if (spec->account)
        js_set(json, "Account", encode_account(spec->account));
    js_set(json, "IdentityFiles", encode_list(spec->identity_files));
    if (spec->logs)
        js_set(json, "Logs", encode_logs(spec->logs));
    js_set_int(json, "KillSignal", spec->kill_signal);
    js_set_int(json, "KillTimeout", spec->kill_timeout);
    js_set_string(json, "StatusFile", spec->status_file);
    js_set_int(json, "Run", spec->run);
    js_set_bool(json, "Attached", spec->is_attached);
    js_set_bool(json, "Terminal", spec->has_terminal);
    return json;
}

LaunchSpec *launch_spec_decode(const Json *json)
{
    const Json *account = js_member(json, "Account"), *logs = js_member(json, "Logs");
    const char *work_dir = js_string(json, "WorkDir");
    g_autoptr(LaunchSpec) spec = g_new(LaunchSpec, 1);
    *spec = (LaunchSpec){.arguments = launch_spec_list(js_member(json, "Arguments")),
                         .command = g_strdup(js_string(json, "Command")),
                         .work_dir = *work_dir ? g_strdup(work_dir) : NULL,
                         .environment = js_copy(js_member(json, "Environment")),
                         .directory = g_strdup(js_string(json, "Directory")),
                         .account = account ? decode_account(account) : NULL,
                         .identity_files = launch_spec_list(js_member(json, "IdentityFiles")),
                         .logs = logs ? decode_logs(logs) : NULL,
                         .kill_signal = (int)js_int(json, "KillSignal"),
                         .kill_timeout = js_int(json, "KillTimeout"),
                         .status_file = g_strdup(js_string(json, "StatusFile")),
                         .run = js_int(json, "Run"),
                         .is_attached = js_bool(json, "Attached"),
                         .has_terminal = js_bool(json, "Terminal")};
    return spec->arguments[0] ? g_steal_pointer(&spec) : NULL;
}

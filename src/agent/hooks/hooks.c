#include "agent/hooks/hooks.h"

#include "agent/dirs/alloc_dir.h"
#include "agent/dirs/dir_access.h"
#include "agent/dirs/secrets_dir.h"
#include "agent/drivers/driver.h"
#include "agent/hooks/secrets_hook.h"
#include "base/os/signals.h"
#include "base/text.h"
#include "model/identity/identity.h"
#include "model/job/job.h"

#include <grp.h>
#include <pwd.h>
#include <signal.h>

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Of the agent's own environment, a task gets only these. */
static bool inherit_locale(Setup *setup, G_GNUC_UNUSED GError **error)
{
    static const char *const names[] = {"PATH", "LANG", "LC_ALL", "TZ"};
    js_set_string(setup->environment, "PATH", DEFAULT_PATH);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (g_getenv(names[i]) && g_utf8_validate(g_getenv(names[i]), -1, NULL))
            js_set_string(setup->environment, names[i], g_getenv(names[i]));
    return true;
}

static bool find_account(Setup *setup, GError **error)
{
    const char *user = js_string(setup->task, "User");
    g_autofree char *excerpt = text_excerpt(user);
    char buffer[16 << 10];
    struct passwd entry, *found = NULL;
    if (*user)
        getpwnam_r(user, &entry, buffer, sizeof buffer, &found);
    else
        getpwuid_r(geteuid(), &entry, buffer, sizeof buffer, &found);
    if (!found)
        return !*user || fail(error, ERR_INVALID, "this node has no user %s", excerpt);

    js_set_string(setup->environment, "HOME", entry.pw_dir);
    js_set_string(setup->environment, "USER", entry.pw_name);
    js_set_string(setup->environment, "LOGNAME", entry.pw_name);
    if (entry.pw_uid == geteuid())
        return true;
    if (geteuid() != 0)
        return fail(error, ERR_INVALID, "only an agent that is root can run a task as %s", excerpt);

    Account *account = setup->account = g_new0(Account, 1);
    int count = G_N_ELEMENTS(account->groups);
    *account = (Account){entry.pw_uid, entry.pw_gid};
    if (getgrouplist(user, entry.pw_gid, account->groups, &count) < 0)
        return fail(error, ERR_INVALID, "the user %s is in over %zu groups", excerpt,
                    G_N_ELEMENTS(account->groups));
    account->group_count = (size_t)count;
    return true;
}

static bool build_directory(Setup *setup, GError **error)
{
    if (!dir_access_restrict(setup->directory, alloc_group(setup->alloc), error))
        return false;
    setup->task_directory = alloc_dir_build_task(setup->directory, js_string(setup->task, "Name"),
                                                 setup->account, error);
    return setup->task_directory >= 0 &&
           secrets_dir_build(setup->task_directory, setup->task, setup->account, error);
}

static bool write_payload(Setup *setup, GError **error)
{
    g_autofree char *path = task_payload_path(setup->task);
    const Json *job = js_member(setup->alloc, "Job");
    if (!path || !js_bool(job, "Dispatched"))
        return true;
    g_autoptr(GBytes) payload = text_from_base64(js_string(job, "Payload"));
    return safe_path_replace(setup->task_directory, path, payload, 0644, setup->account) ||
           fail_errno(error, "cannot write the dispatch payload");
}

static bool deliver_identities(Setup *setup, GError **error)
{
    g_autoptr(Json) tokens = setup_take_tokens(setup);
    JS_EACH_MEMBER (tokens, token) {
        const Json *block = identity_block(setup->task, token.name);
        g_autofree char *variable = identity_variable(block);
        if (variable)
            js_set_string(setup->environment, variable, js_as_string(token.value));
        if (!secrets_dir_write_identity(setup->task_directory, block, js_as_string(token.value),
                                        error))
            return false;
    }
    return true;
}

static Names names_of(Setup *setup, const Json *variables)
{
    return (Names){setup->alloc,   setup->node,  variables,
                   setup->secrets, setup->unmet, &setup->inserted};
}

static bool build_environment(Setup *setup, G_GNUC_UNUSED GError **error)
{
    g_autoptr(Json) variables =
        task_env_variables(setup->alloc, setup->task, setup->node, setup->directory);
    const Names names = names_of(setup, variables);
    task_env_fill(&names, setup->task, setup->environment);
    return true;
}

static bool build_launch_spec(Setup *setup, GError **error)
{
    const char *name = js_string(setup->task, "Name");
    const Json *logs = js_member(setup->task, "LogConfig");
    const int signal = signal_number(js_string(setup->task, "KillSignal"));
    g_autoptr(Json) identity_files = secrets_dir_identity_files(setup->task);
    LaunchSpec *spec = setup->launch_spec = g_new(LaunchSpec, 1);
    *spec = (LaunchSpec){.environment = js_copy(setup->environment),
                         .directory = g_build_filename(setup->directory, name, NULL),
                         .account = g_memdup2(setup->account, sizeof(Account)),
                         .identity_files = launch_spec_list(identity_files),
                         .kill_signal = signal ? signal : SIGINT,
                         .kill_timeout = js_int(setup->task, "KillTimeout")};
    if (!js_bool(logs, "Disabled")) {
        spec->logs = g_new(LogSpec, 1);
        *spec->logs = (LogSpec){g_strdup(setup->directory), g_strdup(name),
                                js_int(logs, "MaxFiles"), js_int(logs, "MaxFileSizeMB") << 20};
    }
    const Names names = names_of(setup, setup->environment);
    const Driver *driver = driver_of_task(setup->task, error);
    return driver && driver->start(js_member(setup->task, "Config"), &names, spec, error);
}

static bool check_references(Setup *setup, GError **error)
{
    g_autoptr(GString) causes = g_string_new(NULL);
    JS_EACH_MEMBER (setup->unmet, reference)
        g_string_append_printf(causes, "%s${%s}: %s", causes->len ? "; " : "", reference.name,
                               js_as_string(reference.value));
    return !causes->len || fail(error, ERR_INVALID, "%s", causes->str);
}

static bool (*const hooks[])(Setup *setup, GError **error) = {
    inherit_locale,     find_account,      build_directory,   write_payload,    secrets_hook,
    deliver_identities, build_environment, build_launch_spec, check_references,
};

void hooks_run(Setup *setup)
{
    for (size_t i = 0; i < G_N_ELEMENTS(hooks) && hooks[i](setup, &setup->error); i++)
        continue;
}

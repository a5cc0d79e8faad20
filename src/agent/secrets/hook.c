#include "agent/secrets/hook.h"

#include "agent/secrets/provider.h"
#include "base/clock.h"

#define MOST_PAUSE (3 * SECOND)

static const Provider *const providers[] = {&nomad_provider, &vault_provider};
enum { PROVIDERS = G_N_ELEMENTS(providers) };

/* Tries each block that `found` lacks. Gives ERR_INVALID if one is hopeless, and lists every cause.
 */
static bool read_missing(const Setup *setup, Json *found, void *sessions[PROVIDERS], GError **error)
{
    g_autoptr(GString) causes = g_string_new(NULL);
    ErrorCode code = ERR_UNAVAILABLE;
    JS_EACH_ITEM (js_member(setup->task, "Secrets"), block) {
        const char *name = js_string(block.value, "Name");
        size_t i = 0;
        while (i < PROVIDERS &&
               !g_str_equal(providers[i]->name, js_string(block.value, "Provider")))
            i++;
        if (js_has(found, name))
            continue;

        g_autoptr(GError) cause = NULL;
        Json *items =
            i < PROVIDERS ? providers[i]->read(setup, block.value, &sessions[i], &cause) : NULL;
        if (items) {
            js_set(found, name, items);
            continue;
        }
        if (!cause || error_status(cause) == ERR_INVALID)
            code = ERR_INVALID;
        g_string_append_printf(causes, "%ssecret \"%s\": %s", causes->len ? "; " : "", name,
                               cause ? cause->message : "this agent lacks its provider");
    }
    return !causes->len || fail(error, code, "%s", causes->str);
}

static bool await_all(const Setup *setup, Json *found, void *sessions[PROVIDERS], GError **error)
{
    g_autofree char *told = NULL;
    for (int failures = 1;; failures++) {
        g_autoptr(GError) failure = NULL;
        if (read_missing(setup, found, sessions, &failure))
            return true;
        if (error_status(failure) == ERR_INVALID)
            return fail(error, ERR_INVALID, "%s", failure->message);
        if (!cancel_is_raised(setup->cancel) && g_strcmp0(told, failure->message) != 0) {
            g_free(told);
            told = g_strdup(failure->message);
            setup_tell(setup, "Waiting for secrets", told);
        }
        if (!cancel_pause(setup->cancel, backoff_after(failures, MOST_PAUSE)))
            return fail(error, ERR_UNAVAILABLE, "cancelled");
    }
}

bool secrets_hook(Setup *setup, GError **error)
{
    if (setup->secrets)
        return true;
    g_autoptr(Json) found = json_object_new_object();
    void *sessions[PROVIDERS] = {0};
    if (await_all(setup, found, sessions, error))
        setup->secrets = g_steal_pointer(&found);
    for (size_t i = 0; i < PROVIDERS; i++)
        if (sessions[i])
            providers[i]->close(sessions[i]);
    return setup->secrets != NULL;
}

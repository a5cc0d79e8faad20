#include "agent/hooks/secrets_hook.h"

#include "agent/secrets/nomad.h"
#include "agent/secrets/vault.h"
#include "base/clock.h"

#define MOST_PAUSE (3 * SECOND)

static const Provider *const providers[] = {&nomad_provider, &vault_provider};
enum { PROVIDERS = G_N_ELEMENTS(providers) };

/* The reading of one task's secrets, through all its attempts. */
typedef struct {
    SecretReader reader;
    void *sessions[PROVIDERS];
    Json *found; /* by the block's name */
} Reading;

/* Tries each block that `found` lacks. Gives ERR_INVALID if one is hopeless, and lists every cause.
 */
static bool read_missing(Reading *reading, GError **error)
{
    g_autoptr(GString) causes = g_string_new(NULL);
    ErrorCode code = ERR_UNAVAILABLE;
    JS_EACH_ITEM (js_member(reading->reader.task, "Secrets"), block) {
        const char *name = js_string(block.value, "Name");
        size_t i = 0;
        while (i < PROVIDERS &&
               !g_str_equal(providers[i]->name, js_string(block.value, "Provider")))
            i++;
        if (js_has(reading->found, name))
            continue;

        g_autoptr(GError) cause = NULL;
        Json *items = i < PROVIDERS ? providers[i]->read(&reading->reader, block.value,
                                                         &reading->sessions[i], &cause)
                                    : NULL;
        if (items) {
            js_set(reading->found, name, items);
            continue;
        }
        if (!cause || error_status(cause) == ERR_INVALID)
            code = ERR_INVALID;
        g_string_append_printf(causes, "%ssecret \"%s\": %s", causes->len ? "; " : "", name,
                               cause ? cause->message : "this agent lacks its provider");
    }
    return !causes->len || fail(error, code, "%s", causes->str);
}

/* The tokens are checked first, since with an expired or void one a secret would only seem to be
 * forbidden. */
static bool attempt(const Setup *setup, Reading *reading, GError **error)
{
    const TokenStanding standing = setup_token_standing(setup);
    if (standing == TOKENS_VOID)
        return fail(error, ERR_INVALID,
                    "no secret can be read: the allocation is lost, so its identities are void");
    if (standing == TOKENS_EXPIRED)
        return fail(error, ERR_UNAVAILABLE, "an identity has expired, and is yet to be renewed");
    return read_missing(reading, error);
}

/* A stop does not cancel a poststop task, whose wait would hold up the allocation's successor. */
static bool is_overdue(const Setup *setup, int64_t began)
{
    return g_str_equal(js_string(js_member(setup->task, "Lifecycle"), "Hook"), "poststop") &&
           clock_steady() - began > js_int(setup->task, "KillTimeout") && setup_is_stopped(setup);
}

static bool await_all(const Setup *setup, Reading *reading, GError **error)
{
    const int64_t began = clock_steady();
    g_autofree char *told = NULL;
    for (int failures = 1;; failures++) {
        g_autoptr(GError) failure = NULL;
        if (attempt(setup, reading, &failure))
            return true;
        if (error_status(failure) == ERR_INVALID || is_overdue(setup, began))
            return fail(error, ERR_INVALID, "%s", failure->message);
        if (!cancel_is_raised(setup->cancel) && g_strcmp0(told, failure->message) != 0) {
            g_free(told);
            told = g_strdup(failure->message);
            setup_add_event(setup, "Waiting for secrets", told);
        }
        if (!cancel_pause(setup->cancel, backoff_after(failures, MOST_PAUSE)))
            return fail(error, ERR_UNAVAILABLE, "cancelled");
    }
}

static Secret *get_token(const void *setup, const char *identity)
{
    return setup_token(setup, identity);
}

bool secrets_hook(Setup *setup, GError **error)
{
    if (setup->secrets || !js_member(setup->task, "Secrets"))
        return true;
    g_autoptr(Json) found = json_object_new_object();
    Reading reading = {
        {setup->agent, setup->cancel, setup->alloc, setup->task, setup->node, get_token, setup},
        .found = found};
    if (await_all(setup, &reading, error))
        setup->secrets = g_steal_pointer(&found);
    for (size_t i = 0; i < PROVIDERS; i++)
        if (reading.sessions[i])
            providers[i]->close(reading.sessions[i]);
    return setup->secrets != NULL;
}

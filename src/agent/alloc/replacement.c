#include "agent/alloc/replacement.h"

#include "agent/alloc/data_migration.h"
#include "agent/uplink/retry_log.h"

#include <inttypes.h>

#define ASK_AGAIN (500 * MILLISECOND)
#define MOST_PAUSE (5 * SECOND)

static bool pause_after(const Succession *succession, Trouble *trouble, const GError *error)
{
    if (cancel_is_raised(succession->cancel))
        return false;
    if (trouble_note(trouble, error))
        succession->on_delay(succession->data, error->message);
    return cancel_pause(succession->cancel, backoff_after(trouble->failures, MOST_PAUSE));
}

bool succession_await_leave(const Succession *succession)
{
    g_autoptr(Uplink) uplink = uplink_new(succession->agent, succession->cancel);
    g_autofree char *path = g_strconcat("start?alloc=", succession->alloc_id, NULL);
    Trouble trouble = {"cannot ask to start a replacement; trying on",
                       "the server answers for a replacement", succession->alloc_id};
    for (;;) {
        g_autoptr(GError) error = NULL;
        g_autoptr(Json) answer = uplink_ask(uplink, (Question){path, ""}, &error);
        if (answer)
            trouble_end(&trouble);
        if (js_bool(answer, "Granted"))
            return true;
        if (answer ? !cancel_pause(succession->cancel, ASK_AGAIN)
                   : !pause_after(succession, &trouble, error))
            return false;
    }
}

/* The wait is short, since the answer also changes with the nodes' states and with time. */
static Json *await_source(const Succession *succession, Uplink *uplink, GError **error)
{
    for (int64_t index = 0;;) {
        g_autofree char *path = g_strdup_printf("predecessor?alloc=%s&wait=2s&index=%" PRId64,
                                                succession->alloc_id, index);
        g_autoptr(Json) answer = uplink_ask(uplink, (Question){path, .index = &index}, error);
        if (!answer || js_has(answer, "AllocID"))
            return g_steal_pointer(&answer);
    }
}

static bool take_from(const Succession *succession, Uplink *uplink, const Json *source,
                      GError **error)
{
    Id id;
    if (!id_parse(js_string(source, "AllocID"), &id, error))
        return false;
    if (js_has(source, "MigrateToken"))
        return migration_fetch(uplink, id.text, js_string(source, "MigrateToken"),
                               succession->directory, succession->roots, error);
    g_autofree char *from = g_build_filename(succession->agent->home->allocs, id.text, NULL);
    return migration_move(from, succession->directory, succession->roots, error);
}

bool succession_take_data(const Succession *succession, bool expects_data, GError **loss)
{
    g_autoptr(Uplink) uplink = uplink_new(succession->agent, succession->cancel);
    Trouble trouble = {"cannot get the previous allocation's data; trying on",
                       "got the previous allocation's data", succession->alloc_id};
    for (bool was_missing = false;;) {
        g_autoptr(GError) error = NULL;
        g_autoptr(Json) source = await_source(succession, uplink, &error);
        if (source && take_from(succession, uplink, source, &error)) {
            trouble_end(&trouble);
            return true;
        }

        /* A snapshot is also 404 if its node has just gone down, so only a second one is final. */
        const bool is_missing = error_status(error) == ERR_NOT_FOUND;
        if (is_missing && !source && !expects_data)
            return true;
        if (source ? is_missing && was_missing
                   : is_missing || error_status(error) == ERR_CONFLICT) {
            g_propagate_error(loss, g_steal_pointer(&error));
            return true;
        }
        was_missing = is_missing;
        if (!is_missing && !pause_after(succession, &trouble, error))
            return false;
    }
}

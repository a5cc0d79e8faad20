#include "agent/alloc/replacement.h"

#include "agent/alloc/data_migration.h"
#include "agent/uplink/retry_log.h"

#include <inttypes.h>

#define ASK_AGAIN (500 * MILLISECOND)
#define MOST_PAUSE (5 * SECOND)

static bool pause_after(const Replacement *replacement, RetryLog *retries, const GError *error)
{
    if (cancel_is_raised(replacement->cancel))
        return false;
    if (retry_log_failure(retries, error))
        replacement->on_delay(replacement->data, error->message);
    return cancel_pause(replacement->cancel, backoff_after(retries->failures, MOST_PAUSE));
}

bool replacement_await_start(const Replacement *replacement)
{
    g_autoptr(Uplink) uplink = uplink_new(replacement->agent, replacement->cancel);
    g_autofree char *path = g_strconcat("start?alloc=", replacement->alloc_id, NULL);
    RetryLog retries = {"cannot ask to start a replacement; trying on",
                        "the server answers for a replacement", replacement->alloc_id};
    for (;;) {
        g_autoptr(GError) error = NULL;
        g_autoptr(Json) answer = uplink_call(uplink, (UplinkCall){path, ""}, &error);
        if (answer)
            retry_log_success(&retries);
        if (js_bool(answer, "Granted"))
            return true;
        if (answer ? !cancel_pause(replacement->cancel, ASK_AGAIN)
                   : !pause_after(replacement, &retries, error))
            return false;
    }
}

/* Asks where the predecessor's data is. Each wait is short, since the answer also changes with the
 * nodes' states and with time. */
static Json *await_source(const Replacement *replacement, Uplink *uplink, GError **error)
{
    for (int64_t index = 0;;) {
        g_autofree char *path = g_strdup_printf("predecessor?alloc=%s&wait=2s&index=%" PRId64,
                                                replacement->alloc_id, index);
        g_autoptr(Json) answer = uplink_call(uplink, (UplinkCall){path, .index = &index}, error);
        if (!answer || js_has(answer, "AllocID"))
            return g_steal_pointer(&answer);
    }
}

static bool take_from(const Replacement *replacement, Uplink *uplink, const Json *source,
                      GError **error)
{
    Id id;
    if (!id_parse(js_string(source, "AllocID"), &id, error))
        return false;
    if (js_has(source, "MigrateToken"))
        return data_migration_fetch(uplink, id.text, js_string(source, "MigrateToken"),
                                    replacement->directory, replacement->roots, error);
    g_autofree char *from = g_build_filename(replacement->agent->data_dir->allocs, id.text, NULL);
    return data_migration_move(from, replacement->directory, replacement->roots, error);
}

bool replacement_take_data(const Replacement *replacement, bool expects_data, GError **loss)
{
    g_autoptr(Uplink) uplink = uplink_new(replacement->agent, replacement->cancel);
    RetryLog retries = {"cannot get the previous allocation's data; trying on",
                        "got the previous allocation's data", replacement->alloc_id};
    for (bool was_missing = false;;) {
        g_autoptr(GError) error = NULL;
        g_autoptr(Json) source = await_source(replacement, uplink, &error);
        if (source && take_from(replacement, uplink, source, &error)) {
            retry_log_success(&retries);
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
        if (!is_missing && !pause_after(replacement, &retries, error))
            return false;
    }
}

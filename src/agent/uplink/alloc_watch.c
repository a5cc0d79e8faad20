#include "agent/uplink/alloc_watch.h"

#include "agent/uplink/inventory.h"
#include "agent/uplink/retry_log.h"

#include <inttypes.h>

enum { WAIT_SECONDS = 30, RETRY_SECONDS = 2, BATCH = 50 };

/* A server that may have lost writes moves its index on by at least this much. */
enum { LEAST_GAP = 100000 };

typedef struct {
    const Agent *agent;
    AllocWatchPorts ports;
    Uplink *uplink;
    int64_t index;
    Json *known;            /* by id, the AllocModifyIndex of the record that was last passed on */
    GHashTable *unreadable; /* id to RetryLog, for the records that the server does not give */
    bool owes_inventory;
    RetryLog retries;

    /* What passes between this thread and the loop. */
    Json *listed, *changed, *removed;
    char **held;
    bool went_back; /* the server has lost writes, as after a restore */
} Watch;

static void tell_changes(void *data)
{
    Watch *watch = data;
    watch->ports.update(watch->ports.data, watch->changed, watch->listed);
    /* The loop has kept references to the records, so the array is freed on the loop too. */
    g_clear_pointer(&watch->changed, json_object_put);
    if (watch->owes_inventory)
        watch->held = watch->ports.list_held(watch->ports.data);
}

static void tell_removals(void *data)
{
    Watch *watch = data;
    watch->went_back |=
        watch->ports.settle_unlisted(watch->ports.data, watch->listed, watch->removed);
}

/* Each record that is fetched again is also reported again. */
static void start_over(Watch *watch)
{
    mailbox_call(watch->agent->mailbox, watch->ports.on_lost_writes, watch->ports.data);
    g_clear_pointer(&watch->known, json_object_put);
    watch->index = 0;
    watch->went_back = false;
}

static bool fetch_batch(Watch *watch, char **ids, GError **error)
{
    g_autofree char *list = g_strjoinv(",", ids);
    g_autofree char *path = g_strconcat("batch?ids=", list, NULL);
    g_autoptr(Json) batch = uplink_call(watch->uplink, (UplinkCall){path}, error);
    JS_EACH_ITEM (batch, record)
        if (record.value)
            js_append(watch->changed, json_object_get(record.value));
    for (char **id = ids; batch && *id; id++) {
        RetryLog *retries = g_hash_table_lookup(watch->unreadable, *id);
        if (retries)
            retry_log_success(retries);
        g_hash_table_remove(watch->unreadable, *id);
        js_set_int(watch->known, *id, js_int(watch->listed, *id));
    }
    return batch != NULL;
}

static bool fetch_alone(Watch *watch, char *id, GError **error)
{
    g_autoptr(GError) failure = NULL;
    if (fetch_batch(watch, (char *[]){id, NULL}, &failure))
        return true;
    if (!g_hash_table_contains(watch->unreadable, id)) {
        char *key = g_strdup(id);
        const RetryLog retries = {"cannot fetch an allocation; trying on", "fetched an allocation",
                                  key};
        g_hash_table_insert(watch->unreadable, key, g_memdup2(&retries, sizeof retries));
    }
    if (!cancel_is_raised(watch->agent->stopping))
        retry_log_failure(g_hash_table_lookup(watch->unreadable, id), failure);
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

/* Fetches the records together, or else one by one. Fails only for a fault that affects them all.
 */
static bool fetch_each(Watch *watch, char **ids, GError **error)
{
    if (ids[1] && fetch_batch(watch, ids, NULL))
        return true;
    for (char **id = ids; *id; id++) {
        g_autoptr(GError) failure = NULL;
        if (!fetch_alone(watch, *id, &failure) &&
            (uplink_is_out(failure) || error_status(failure) == ERR_CONFLICT)) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
    }
    return true;
}

/* Fetches each record whose index differs, which after a restore may be lower. Records that have
 * failed before go last. */
static bool fetch_changed(Watch *watch, GError **error)
{
    g_autoptr(GPtrArray) doubtful = g_ptr_array_new();
    char *wanted[BATCH + 1] = {0};
    size_t count = 0;
    JS_EACH_MEMBER (watch->listed, entry) {
        const int64_t had = js_int(watch->known, entry.name);
        watch->went_back |= had > js_int(watch->listed, entry.name);
        if (g_hash_table_contains(watch->unreadable, entry.name)) {
            g_ptr_array_add(doubtful, (char *)entry.name);
        } else if (had != js_int(watch->listed, entry.name)) {
            wanted[count] = (char *)entry.name;
            wanted[++count] = NULL;
        }
        if (count == BATCH && !fetch_each(watch, wanted, error))
            return false;
        count %= BATCH;
    }
    if (count && !fetch_each(watch, wanted, error))
        return false;
    for (guint i = 0; i < doubtful->len; i++)
        fetch_alone(watch, doubtful->pdata[i], NULL);
    return true;
}

static gboolean is_unlisted(void *id, G_GNUC_UNUSED void *value, void *listed)
{
    return !js_has(listed, id);
}

static void forget_unlisted(Watch *watch)
{
    g_autoptr(Json) before = watch->known;
    watch->known = json_object_new_object();
    JS_EACH_MEMBER (before, entry)
        if (js_has(watch->listed, entry.name))
            js_set(watch->known, entry.name, json_object_get(entry.value));
    watch->owes_inventory |=
        g_hash_table_foreach_remove(watch->unreadable, is_unlisted, watch->listed) > 0 ||
        js_length(watch->known) < js_length(before);
}

/* New allocations come only through this thread, so none arrives while the server reads the list.
 */
static bool take_inventory(Watch *watch, GError **error)
{
    g_auto(GStrv) held = g_steal_pointer(&watch->held);
    g_autoptr(Json) removed = inventory_find_removed(watch->uplink, held, error);
    if (!removed)
        return false;
    watch->removed = removed;
    mailbox_call(watch->agent->mailbox, tell_removals, watch);
    watch->owes_inventory = false;
    return true;
}

static bool catch_up(Watch *watch, GError **error)
{
    const int64_t index = watch->retries.failures ? 0 : watch->index;
    g_autofree char *path =
        g_strdup_printf("allocations?index=%" PRId64 "&wait=%ds", index,
                        g_hash_table_size(watch->unreadable) ? RETRY_SECONDS : WAIT_SECONDS);
    int64_t reached = 0;
    g_autoptr(Json) listed = uplink_call(
        watch->uplink,
        (UplinkCall){path, .timeout = (WAIT_SECONDS + 15) * SECOND, .index = &reached}, error);
    if (!js_is_object(listed))
        return listed && fail(error, ERR_INTERNAL, "the answer is %s", js_type_name(listed));

    watch->listed = listed;
    watch->went_back =
        reached < watch->index || (watch->index && reached - watch->index >= LEAST_GAP);
    watch->index = reached;
    watch->owes_inventory |= !index;
    forget_unlisted(watch);
    if (!watch->owes_inventory && json_object_equal(listed, watch->known) &&
        !g_hash_table_size(watch->unreadable))
        return true;

    watch->changed = json_object_new_array();
    const bool is_whole = fetch_changed(watch, error);
    if (is_whole || js_length(watch->changed))
        mailbox_call(watch->agent->mailbox, tell_changes, watch);
    g_clear_pointer(&watch->changed, json_object_put);
    if (!is_whole)
        g_clear_pointer(&watch->held, g_strfreev);
    return is_whole && (!watch->held || take_inventory(watch, error));
}

static void follow(void *data)
{
    Watch *watch = data;
    const Cancel *stopping = watch->agent->stopping;
    G_GNUC_UNUSED g_autoptr(Uplink) uplink = watch->uplink = uplink_new(watch->agent, stopping);
    G_GNUC_UNUSED g_autoptr(GHashTable) unreadable = watch->unreadable =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (int64_t pause = 0; cancel_pause(stopping, pause);) {
        g_autoptr(GError) error = NULL;
        if (catch_up(watch, &error))
            retry_log_success(&watch->retries);
        else if (!cancel_is_raised(stopping))
            retry_log_failure(&watch->retries, error);
        if (watch->went_back)
            start_over(watch);
        pause = error ? backoff_after(watch->retries.failures, UPLINK_MOST_PAUSE) : 0;
    }
    json_object_put(watch->known);
}

void alloc_watch_start(const Agent *agent, AllocWatchPorts ports)
{
    Watch *watch = g_new(Watch, 1);
    *watch = (Watch){agent, ports,
                     .retries = {"cannot watch the node's allocations; trying on",
                                 "watching the node's allocations again"}};
    mailbox_spawn(agent->mailbox, follow, g_free, watch);
}

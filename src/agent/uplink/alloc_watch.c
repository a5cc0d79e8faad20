#include "agent/uplink/alloc_watch.h"

#include "agent/uplink/alloc_records.h"
#include "agent/uplink/inventory.h"
#include "agent/uplink/retry_log.h"

#include <inttypes.h>

enum { WAIT_SECONDS = 30, RETRY_SECONDS = 2, BATCH = 50 };

/* An inventory names every allocation, so it is taken only once one in this many has been removed.
 */
enum { LISTED_FOR_A_REMOVAL = 8 };

/* While changes keep coming, the watch asks only once in ROUND, so that each answer holds more. It
 * may be up to BURST ahead of that pace. */
#define ROUND (250 * MILLISECOND)
#define BURST (2 * SECOND)

typedef struct {
    const Agent *agent;
    AllocWatchPorts ports;
    Uplink *uplink;
    AllocRecords *records;
    int64_t index;          /* up to which `listed` is current; 0 if it is not to be trusted */
    int64_t epoch;          /* -1 before the first answer */
    int64_t paced_until;    /* when the rounds so far would have ended, at one in ROUND */
    GHashTable *stale;      /* the ids whose record, as it is listed, has not been passed on */
    GHashTable *unreadable; /* id to RetryLog, for the stale ones that the server does not give */
    size_t removals;        /* since the last inventory */
    bool owes_inventory;
    RetryLog retries;

    /* What passes between this thread and the loop. */
    Json *listed; /* by id, the AllocModifyIndex of each of the node's allocations */
    Json *changed, *removed;
    char **held;
    bool went_back; /* the server has lost writes, as after a restore */
} Watch;

static void tell_changes(void *data)
{
    Watch *watch = data;
    watch->ports.update(watch->ports.data, watch->changed, watch->listed);
    /* The loop has kept references to the records, so the array is freed on the loop too. */
    g_clear_pointer(&watch->changed, json_object_put);
}

static void tell_removals(void *data)
{
    const Watch *watch = data;
    watch->ports.discard(watch->ports.data, watch->removed);
}

static void ask_what_is_held(void *data)
{
    Watch *watch = data;
    watch->held = watch->ports.list_held(watch->ports.data);
}

static void tell_inventory(void *data)
{
    Watch *watch = data;
    tell_removals(watch);
    watch->went_back |= watch->ports.settle_unlisted(watch->ports.data, watch->listed);
}

/* Each record that is fetched again is also reported again. */
static void start_over(Watch *watch)
{
    mailbox_call(watch->agent->mailbox, watch->ports.on_lost_writes, watch->ports.data);
    json_object_put(watch->listed);
    watch->listed = json_object_new_object();
    g_hash_table_remove_all(watch->stale);
    watch->index = 0;
    watch->went_back = false;
}

static bool fetch_batch(Watch *watch, char **ids, GError **error)
{
    g_autoptr(Json) batch = alloc_records_fetch(watch->records, ids, error);
    JS_EACH_ITEM (batch, record)
        js_append(watch->changed, json_object_get(record.value));
    for (char **id = ids; batch && *id; id++) {
        RetryLog *retries = g_hash_table_lookup(watch->unreadable, *id);
        if (retries)
            retry_log_success(retries);
        g_hash_table_remove(watch->unreadable, *id);
        g_hash_table_remove(watch->stale, *id);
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

/* Records that have failed before go last. */
static bool fetch_stale(Watch *watch, GError **error)
{
    g_autofree void **keys = g_hash_table_get_keys_as_array(watch->stale, NULL);
    g_auto(GStrv) ids = g_strdupv((char **)keys);
    g_autoptr(GPtrArray) doubtful = g_ptr_array_new();
    char *wanted[BATCH + 1] = {0};
    size_t count = 0;
    for (char **id = ids; *id; id++) {
        if (g_hash_table_contains(watch->unreadable, *id)) {
            g_ptr_array_add(doubtful, *id);
            continue;
        }
        wanted[count] = *id;
        wanted[++count] = NULL;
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

static bool pass_on_changes(Watch *watch, GError **error)
{
    watch->changed = json_object_new_array();
    const bool is_whole = fetch_stale(watch, error);
    if (is_whole || js_length(watch->changed))
        mailbox_call(watch->agent->mailbox, tell_changes, watch);
    g_clear_pointer(&watch->changed, json_object_put);
    return is_whole;
}

/* New allocations come only through this thread, so none arrives while the server reads the list.
 */
static bool take_inventory(Watch *watch, GError **error)
{
    mailbox_call(watch->agent->mailbox, ask_what_is_held, watch);
    g_auto(GStrv) held = g_steal_pointer(&watch->held);
    g_autoptr(Json) removed = inventory_find_removed(watch->uplink, held, error);
    if (!removed)
        return false;
    watch->removed = removed;
    mailbox_call(watch->agent->mailbox, tell_inventory, watch);
    watch->owes_inventory = false;
    watch->removals = 0;
    return true;
}

/* A record is stale if its index differs, which after a restore may be lower. */
static void note_listed(Watch *watch, const Json *allocs)
{
    JS_EACH_MEMBER (allocs, entry) {
        const int64_t had = js_int(watch->listed, entry.name), has = js_int(allocs, entry.name);
        watch->went_back |= had > has;
        if (had != has)
            g_hash_table_add(watch->stale, g_strdup(entry.name));
        js_set_int(watch->listed, entry.name, has);
    }
}

static gboolean is_unlisted(void *id, G_GNUC_UNUSED void *value, void *listed)
{
    return !js_has(listed, id);
}

static void note_whole_list(Watch *watch, Json *allocs)
{
    json_object_put(watch->listed);
    watch->listed = json_object_get(allocs);
    g_hash_table_foreach_remove(watch->stale, is_unlisted, allocs);
    g_hash_table_foreach_remove(watch->unreadable, is_unlisted, allocs);
    watch->owes_inventory = true;
}

static void note_removed(Watch *watch, Json *ids)
{
    JS_EACH_ITEM (ids, item) {
        const char *id = js_as_string(item.value);
        if (!id)
            continue;
        js_remove(watch->listed, id);
        g_hash_table_remove(watch->stale, id);
        g_hash_table_remove(watch->unreadable, id);
    }
    watch->removed = ids;
    mailbox_call(watch->agent->mailbox, tell_removals, watch);
    watch->removals += js_length(ids);
    watch->owes_inventory |= watch->removals * LISTED_FOR_A_REMOVAL >= js_length(watch->listed);
}

/* Waits for changes, and brings `listed` and `stale` up to date. */
static bool await_changes(Watch *watch, GError **error)
{
    const int64_t since = watch->retries.failures ? 0 : watch->index;
    g_autofree char *path =
        g_strdup_printf("changes?index=%" PRId64 "&wait=%ds", since,
                        g_hash_table_size(watch->unreadable) ? RETRY_SECONDS : WAIT_SECONDS);
    int64_t reached = 0;
    g_autoptr(Json) answer = uplink_call(
        watch->uplink,
        (UplinkCall){path, .timeout = (WAIT_SECONDS + 15) * SECOND, .index = &reached}, error);
    Json *allocs = js_member(answer, "Allocs");
    if (!js_is_object(allocs))
        return answer &&
               fail(error, ERR_INTERNAL, "the answer's Allocs is %s", js_type_name(allocs));

    const int64_t epoch = js_int(answer, "Epoch");
    watch->went_back = reached < watch->index || (watch->epoch >= 0 && epoch != watch->epoch);
    watch->index = reached;
    watch->epoch = epoch;
    note_listed(watch, allocs);
    if (js_bool(answer, "Whole"))
        note_whole_list(watch, allocs);
    else if (js_length(js_member(answer, "Removed")))
        note_removed(watch, js_member(answer, "Removed"));
    return true;
}

static bool catch_up(Watch *watch, GError **error)
{
    if (!await_changes(watch, error))
        return false;
    if (!watch->owes_inventory && !g_hash_table_size(watch->stale))
        return true;
    return pass_on_changes(watch, error) &&
           (!watch->owes_inventory || take_inventory(watch, error));
}

static int64_t pause_after_round(Watch *watch)
{
    const int64_t now = clock_steady();
    watch->paced_until = MAX(watch->paced_until, now) + ROUND;
    return MAX(watch->paced_until - BURST - now, 0);
}

static void follow(void *data)
{
    Watch *watch = data;
    const Cancel *stopping = watch->agent->stopping;
    g_autoptr(Uplink) uplink = watch->uplink = uplink_new(watch->agent, stopping);
    G_GNUC_UNUSED g_autoptr(AllocRecords) records = watch->records = alloc_records_new(uplink);
    for (int64_t pause = 0; cancel_pause(stopping, pause);) {
        g_autoptr(GError) error = NULL;
        if (catch_up(watch, &error))
            retry_log_success(&watch->retries);
        else if (!cancel_is_raised(stopping))
            retry_log_failure(&watch->retries, error);
        if (watch->went_back)
            start_over(watch);
        pause = error ? backoff_after(watch->retries.failures, UPLINK_MOST_PAUSE)
                      : pause_after_round(watch);
    }
}

static void free_watch(void *data)
{
    Watch *watch = data;
    g_hash_table_unref(watch->stale);
    g_hash_table_unref(watch->unreadable);
    json_object_put(watch->listed);
    g_free(watch);
}

void alloc_watch_start(const Agent *agent, AllocWatchPorts ports)
{
    Watch *watch = g_new(Watch, 1);
    *watch = (Watch){agent,
                     ports,
                     .epoch = -1,
                     .stale = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                     .unreadable = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                     .retries = {"cannot watch the node's allocations; trying on",
                                 "watching the node's allocations again"},
                     .listed = json_object_new_object()};
    mailbox_spawn(agent->mailbox, follow, free_watch, watch);
}

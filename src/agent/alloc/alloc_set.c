#include "agent/alloc/alloc_set.h"

#include "agent/alloc/checkpoint.h"
#include "agent/alloc/dir_worker.h"
#include "agent/alloc/state_machine.h"
#include "agent/identity/key_watch.h"
#include "agent/uplink/alloc_watch.h"
#include "base/clock.h"
#include "base/log.h"
#include "model/job/job.h"

#define MOST_WAIT_FOR_SERVER (10 * SECOND)

struct AllocSet {
    const Agent *agent;
    GHashTable *allocations; /* id to Allocation */
    GHashTable *collected;   /* ids, so that a late update does not start one again */
    Reporter *reporter;
    bool watches_keys;

    /* After a start, what is on disk may be stale. No task is launched until the server has
     * answered, or this time has come. */
    int64_t no_launch_before;
};

Allocation *alloc_set_find(const AllocSet *set, const char *id)
{
    return g_hash_table_lookup(set->allocations, id);
}

GList *alloc_set_all(const AllocSet *set)
{
    return g_hash_table_get_values(set->allocations);
}

static void close_allocation(AllocSet *set, Allocation *allocation)
{
    g_hash_table_remove(set->allocations, allocation->context.id.text);
    reporter_forget(set->reporter, &allocation->context.id);
    checkpoint_save_last(allocation);
    allocation_close(allocation);
}

static void wake_successors(const AllocSet *set, const Allocation *ended)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, set->allocations);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        Allocation *other = value;
        if (!other->is_prepared && !other->is_ending &&
            g_str_equal(js_string(other->context.record, "PreviousAllocation"),
                        ended->context.id.text))
            alloc_context_wake(&other->context);
    }
}

static int64_t advance(const AllocContext *context, void *data)
{
    AllocSet *set = data;
    Allocation *allocation = alloc_set_find(set, context->id.text);
    const AllocSurroundings surroundings = {
        alloc_set_find(set, js_string(context->record, "PreviousAllocation")),
        set->no_launch_before, set->reporter};
    const int64_t next = state_machine_advance(allocation, &surroundings);
    if (allocation_has_ended(allocation))
        wake_successors(set, allocation);
    if (allocation->is_removed)
        close_allocation(set, allocation);
    return next;
}

static void add_held_keys(void *set, Json *keys)
{
    g_autoptr(GList) all = alloc_set_all(set);
    for (const GList *link = all; link; link = link->next)
        identities_add_signing_keys(((Allocation *)link->data)->identities, keys);
}

static void on_keys_checked(void *set, const Json *gone)
{
    g_autoptr(GList) all = alloc_set_all(set);
    for (const GList *link = all; link; link = link->next)
        identities_revoke(((Allocation *)link->data)->identities, gone);
}

static void add(AllocSet *set, const AllocState *state)
{
    Allocation *allocation = allocation_new(set->agent, state, advance, set);
    g_hash_table_insert(set->allocations, allocation->context.id.text, allocation);

    /* The watch keeps a request waiting at the server, so only a node with identities has one. */
    if (!set->watches_keys && identities_exist(allocation->identities)) {
        key_watch_start(set->agent, (KeyWatchPorts){add_held_keys, on_keys_checked, set});
        set->watches_keys = true;
    }
}

void alloc_set_restore(AllocSet *set, const GPtrArray *states, Callback done, void *data)
{
    g_autoptr(GStrvBuilder) incomplete = g_strv_builder_new();
    for (guint i = 0; i < states->len; i++) {
        const AllocState *state = states->pdata[i];
        if (!state->progress) {
            g_strv_builder_add(incomplete, state->id.text);
            continue;
        }
        add(set, state);
        dir_worker_secure(alloc_set_find(set, state->id.text));
    }
    dir_worker_remove_leftovers(set->agent, g_strv_builder_end(incomplete), done, data);
}

static void receive(AllocSet *set, Json *record)
{
    const char *id = js_string(record, "ID");
    Allocation *known = alloc_set_find(set, id);
    if (known) {
        allocation_update(known, record);
        return;
    }
    if (status_has_finished(js_string(record, "ClientStatus")) ||
        g_hash_table_contains(set->collected, id))
        return;
    AllocState state = {.record = record};
    g_autoptr(GError) error = NULL;
    if (id_parse(id, &state.id, &error))
        add(set, &state);
    else
        log_error("cannot run an allocation", "cause", error->message);
}

static gboolean is_unlisted(void *id, G_GNUC_UNUSED void *value, void *listed)
{
    return !js_has(listed, id);
}

static void update(void *data, const Json *changed, const Json *listed)
{
    AllocSet *set = data;
    if (set->agent->is_stopping)
        return;
    JS_EACH_ITEM (changed, record)
        receive(set, record.value);

    g_autoptr(GList) waiting = set->no_launch_before ? alloc_set_all(set) : NULL;
    for (const GList *link = waiting; link; link = link->next) {
        Allocation *allocation = link->data;
        if (js_has(listed, allocation->context.id.text))
            alloc_context_wake(&allocation->context);
    }
    set->no_launch_before = 0;
}

static void discard(void *set, const Json *removed)
{
    JS_EACH_ITEM (removed, item) {
        const char *id = js_as_string(item.value);
        Allocation *allocation = id ? alloc_set_find(set, id) : NULL;
        if (allocation)
            allocation_discard(allocation);
    }
}

static char **list_ids(void *data)
{
    g_autofree void **ids = g_hash_table_get_keys_as_array(((AllocSet *)data)->allocations, NULL);
    return g_strdupv((char **)ids);
}

static bool settle_unlisted(void *data, const Json *listed)
{
    AllocSet *set = data;
    g_hash_table_foreach_remove(set->collected, is_unlisted, (void *)listed);
    bool has_lost_records = false;
    g_autoptr(GList) all = alloc_set_all(set);
    for (const GList *link = all; link; link = link->next) {
        Allocation *allocation = link->data;
        if (!js_has(listed, allocation->context.id.text) && !allocation->is_discarded) {
            has_lost_records |= !allocation->is_unknown;
            allocation_mark_unknown(allocation);
        }
    }
    return has_lost_records;
}

static void forget_collected(void *set)
{
    g_hash_table_remove_all(((AllocSet *)set)->collected);
}

void alloc_set_follow_server(AllocSet *set)
{
    alloc_watch_start(set->agent, (AllocWatchPorts){update, discard, list_ids, settle_unlisted,
                                                    forget_collected, set});
}

void alloc_set_repeat_reports(const AllocSet *set)
{
    g_autoptr(GList) all = alloc_set_all(set);
    for (const GList *link = all; link; link = link->next)
        checkpoint_repeat_report(link->data);
}

bool alloc_set_is_reporting(const AllocSet *set, const Allocation *allocation)
{
    return allocation->reported != allocation->context.revision &&
           !reporter_was_refused(set->reporter, &allocation->context.id);
}

void alloc_set_collect(AllocSet *set, Allocation *allocation)
{
    g_hash_table_add(set->collected, g_strdup(allocation->context.id.text));
    allocation_discard(allocation);
}

static void on_reported(void *set, const Id *id, const Json *report, int64_t revision)
{
    allocation_note_reported(alloc_set_find(set, id->text), report, revision);
}

AllocSet *alloc_set_new(const Agent *agent)
{
    AllocSet *set = g_new(AllocSet, 1);
    *set = (AllocSet){.agent = agent,
                      .allocations = g_hash_table_new(g_str_hash, g_str_equal),
                      .collected = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                      .reporter = reporter_new(agent, on_reported, set),
                      .no_launch_before = clock_now() + MOST_WAIT_FOR_SERVER};
    return set;
}

void alloc_set_close(AllocSet *set)
{
    g_autoptr(GList) all = alloc_set_all(set);
    for (const GList *link = all; link; link = link->next)
        close_allocation(set, link->data);
    reporter_close(set->reporter);
}

void alloc_set_free(AllocSet *set)
{
    reporter_free(set->reporter);
    g_hash_table_unref(set->allocations);
    g_hash_table_unref(set->collected);
    g_free(set);
}

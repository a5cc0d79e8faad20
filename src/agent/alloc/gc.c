#include "agent/alloc/gc.h"

#include "agent/task/task_state.h"
#include "agent/uplink/inventory.h"
#include "agent/uplink/retry_log.h"
#include "base/clock.h"

#include <errno.h>
#include <sys/statvfs.h>

enum { PERIOD_MILLISECONDS = 1000 };

/* However full the disk, a user has this long to read why an allocation ended. */
#define SHORTEST_STAY (10 * SECOND)

struct Gc {
    const Agent *agent;
    AllocSet *set;
    uv_timer_t timer;
    bool was_busy; /* when the survey began, so the disk may have more room than it finds */

    /* The thread's, during a survey, which is while `finished` is set. */
    char **finished, **unknown; /* ids */
    Uplink *uplink;
    RetryLog retries;
    bool is_disk_full;
    Json *verdicts; /* see inventory_find_collectable */
    Json *cleared;  /* an array of the unknown ids whose directories are gone */
};

/* Until the server knows that an allocation has ended, a later agent would run it again. */
static bool is_finished(const Allocation *allocation)
{
    return allocation_has_ended(allocation) &&
           allocation->reported == allocation->context.revision && !allocation->is_discarded &&
           !allocation->is_unknown;
}

static bool is_unknown(const Allocation *allocation)
{
    return allocation_has_ended(allocation) && allocation->is_unknown;
}

static char **list_ids(const AllocSet *set, bool (*matches)(const Allocation *allocation))
{
    g_autoptr(GStrvBuilder) ids = g_strv_builder_new();
    g_autoptr(GList) all = alloc_set_all(set);
    for (const GList *link = all; link; link = link->next)
        if (matches(link->data))
            g_strv_builder_add(ids, ((Allocation *)link->data)->context.id.text);
    return g_strv_builder_end(ids);
}

char **gc_list(const AllocSet *set)
{
    return list_ids(set, is_finished);
}

static int64_t end_of(const Allocation *allocation)
{
    int64_t last = 0;
    for (guint i = 0; i < allocation->tasks->len; i++)
        last = MAX(last, task_state_last_time(((const Task *)allocation->tasks->pdata[i])->state));
    return last;
}

static int compare_ends(const void *a, const void *b)
{
    return (end_of(a) > end_of(b)) - (end_of(a) < end_of(b));
}

/* Oldest first. */
static GList *list_collectable(const AllocSet *set, const Json *verdicts)
{
    GList *collectable = NULL;
    JS_EACH_MEMBER (verdicts, verdict) {
        Allocation *allocation = alloc_set_find(set, verdict.name);
        if (js_bool(verdicts, verdict.name) && allocation && allocation_has_ended(allocation) &&
            !allocation->is_discarded)
            collectable = g_list_prepend(collectable, allocation);
    }
    return g_list_sort(collectable, compare_ends);
}

void gc_collect(AllocSet *set, const Json *verdicts)
{
    g_autoptr(GList) collectable = list_collectable(set, verdicts);
    for (const GList *link = collectable; link; link = link->next)
        alloc_set_collect(set, link->data);
}

bool gc_is_busy(const AllocSet *set)
{
    g_autoptr(GList) all = alloc_set_all(set);
    for (const GList *link = all; link; link = link->next) {
        const Allocation *allocation = link->data;
        if (allocation_has_ended(allocation) &&
            (allocation->is_discarded || alloc_set_is_reporting(set, allocation)))
            return true;
    }
    return false;
}

static bool is_disk_full(const Agent *agent)
{
    struct statvfs disk = {0};
    statvfs(agent->data_dir->allocs, &disk);
    const double used = (double)(disk.f_blocks - disk.f_bfree);
    return 100 * used > (used + (double)disk.f_bavail) * agent->options->gc_disk_percent;
}

static void ask_server(Gc *gc)
{
    g_autoptr(GError) error = NULL;
    gc->verdicts = inventory_find_collectable(gc->uplink, gc->finished, &error);
    if (!error)
        retry_log_success(&gc->retries);
    else if (!cancel_is_raised(gc->agent->stopping))
        retry_log_failure(&gc->retries, error);
}

/* On a thread: looks at the disk, and asks the server if anything ought to go. */
static void survey(void *data)
{
    Gc *gc = data;
    gc->cleared = json_object_new_array();
    for (char **id = gc->unknown; *id; id++) {
        g_autofree char *directory = g_build_filename(gc->agent->data_dir->allocs, *id, NULL);
        if (access(directory, F_OK) != 0 && errno == ENOENT)
            js_append(gc->cleared, json_object_new_string(*id));
    }
    const int64_t count = g_strv_length(gc->finished);
    gc->is_disk_full = is_disk_full(gc->agent);
    if (count > gc->agent->options->gc_max_allocs || (count && gc->is_disk_full))
        ask_server(gc);
}

/* An operator lets go of an allocation that the server does not know by removing its directory. */
static void discard_cleared(const AllocSet *set, const Json *cleared)
{
    JS_EACH_ITEM (cleared, id) {
        Allocation *allocation = alloc_set_find(set, js_as_string(id.value));
        if (allocation && is_unknown(allocation))
            allocation_discard(allocation);
    }
}

static void on_surveyed(void *data)
{
    Gc *gc = data;
    g_autoptr(Json) verdicts = g_steal_pointer(&gc->verdicts);
    g_autoptr(Json) cleared = g_steal_pointer(&gc->cleared);
    g_clear_pointer(&gc->finished, g_strfreev);
    g_clear_pointer(&gc->unknown, g_strfreev);
    discard_cleared(gc->set, cleared);

    g_autoptr(GList) collectable = list_collectable(gc->set, verdicts);
    const GList *oldest = collectable;
    for (int64_t count = g_list_length(collectable); count > gc->agent->options->gc_max_allocs;
         count--) {
        alloc_set_collect(gc->set, oldest->data);
        oldest = oldest->next;
    }
    if (oldest && gc->is_disk_full && !gc->was_busy && !gc_is_busy(gc->set) &&
        clock_now() > end_of(oldest->data) + SHORTEST_STAY)
        alloc_set_collect(gc->set, oldest->data);
}

static void on_due(uv_timer_t *timer)
{
    Gc *gc = timer->data;
    g_auto(GStrv) finished = gc_list(gc->set);
    g_auto(GStrv) unknown = list_ids(gc->set, is_unknown);
    if (gc->finished || (!*finished && !*unknown))
        return;
    gc->finished = g_steal_pointer(&finished);
    gc->unknown = g_steal_pointer(&unknown);
    gc->was_busy = gc_is_busy(gc->set);
    mailbox_spawn(gc->agent->mailbox, survey, on_surveyed, gc);
}

Gc *gc_start(const Agent *agent, AllocSet *set)
{
    Gc *gc = g_new(Gc, 1);
    *gc = (Gc){agent, set, .uplink = uplink_new(agent, agent->stopping),
               .retries = {"cannot ask which files may go; trying on", "collecting files again"}};
    uv_timer_init(agent->loop, &gc->timer);
    gc->timer.data = gc;
    uv_timer_start(&gc->timer, on_due, PERIOD_MILLISECONDS, PERIOD_MILLISECONDS);
    return gc;
}

void gc_close(Gc *gc)
{
    uv_close((uv_handle_t *)&gc->timer, NULL);
}

void gc_free(Gc *gc)
{
    uplink_free(gc->uplink);
    g_free(gc);
}

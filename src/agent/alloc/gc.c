#include "agent/alloc/gc.h"

#include "agent/alloc/allocation.h"
#include "agent/task/task_state.h"
#include "agent/uplink/inventory.h"
#include "base/clock.h"

#include <errno.h>
#include <sys/statvfs.h>

enum { PERIOD_MILLISECONDS = 1000 };

/* However full the disk, there is time to read why it ended. */
#define SHORTEST_STAY (10 * SECOND)

struct Gc {
    uv_timer_t timer;
    RetryLog retries;

    /* The thread's, while `asked` is set. */
    char **asked;
    Uplink *uplink;
    Json *verdicts;
};

/* Until the server knows that it has ended, a later agent would run it again. */
static bool has_finished(const Allocation *allocation)
{
    return allocation_has_ended(allocation) && allocation->reported == allocation->revision;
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

static void collect(Allocation *allocation)
{
    g_hash_table_add(allocation->agent->collected, g_strdup(allocation->id.text));
    allocation_discard(allocation);
}

char **gc_list(const Agent *agent)
{
    g_autoptr(GStrvBuilder) ids = g_strv_builder_new();
    g_autoptr(GList) all = g_hash_table_get_values(agent->allocations);
    for (const GList *link = all; link; link = link->next) {
        const Allocation *allocation = link->data;
        if (has_finished(allocation) && !allocation->is_discarded && !allocation->is_unknown)
            g_strv_builder_add(ids, allocation->id.text);
    }
    return g_strv_builder_end(ids);
}

/* Oldest first. */
static GList *list_collectable(const Agent *agent, const Json *verdicts)
{
    GList *collectable = NULL;
    JS_EACH_MEMBER (verdicts, verdict) {
        Allocation *allocation = g_hash_table_lookup(agent->allocations, verdict.name);
        if (js_bool(verdicts, verdict.name) && allocation && allocation_has_ended(allocation) &&
            !allocation->is_discarded)
            collectable = g_list_prepend(collectable, allocation);
    }
    return g_list_sort(collectable, compare_ends);
}

void gc_collect(Agent *agent, const Json *verdicts)
{
    g_autoptr(GList) collectable = list_collectable(agent, verdicts);
    for (const GList *link = collectable; link; link = link->next)
        collect(link->data);
}

bool gc_is_busy(const Agent *agent)
{
    g_autoptr(GList) all = g_hash_table_get_values(agent->allocations);
    for (const GList *link = all; link; link = link->next) {
        const Allocation *allocation = link->data;
        if (allocation_has_ended(allocation) &&
            (allocation->is_discarded ||
             (allocation->reported != allocation->revision && !allocation->refusal.is_suspect)))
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

static void ask_server(void *data)
{
    const Agent *agent = data;
    Gc *gc = agent->gc;
    g_autoptr(GError) error = NULL;
    gc->verdicts = inventory_find_collectable(gc->uplink, gc->asked, &error);
    if (!error)
        retry_log_success(&gc->retries);
    else if (!cancel_is_raised(agent->stopping))
        retry_log_failure(&gc->retries, error);
}

static void on_answer(void *data)
{
    Agent *agent = data;
    g_autoptr(Json) verdicts = g_steal_pointer(&agent->gc->verdicts);
    g_clear_pointer(&agent->gc->asked, g_strfreev);
    g_autoptr(GList) collectable = list_collectable(agent, verdicts);
    const GList *oldest = collectable;
    for (int64_t count = g_list_length(collectable); count > agent->options->gc_max_allocs;
         count--) {
        collect(oldest->data);
        oldest = oldest->next;
    }
    if (oldest && clock_now() > end_of(oldest->data) + SHORTEST_STAY && !gc_is_busy(agent) &&
        is_disk_full(agent))
        collect(oldest->data);
}

/* An operator lets go of an allocation that the server does not know by removing its directory. */
static void forget_cleared(const Agent *agent)
{
    g_autoptr(GList) all = g_hash_table_get_values(agent->allocations);
    for (const GList *link = all; link; link = link->next) {
        Allocation *allocation = link->data;
        if (allocation->is_unknown && allocation_has_ended(allocation) &&
            access(allocation->directory, F_OK) != 0 && errno == ENOENT)
            allocation_discard(allocation);
    }
}

static void on_due(uv_timer_t *timer)
{
    Agent *agent = timer->data;
    forget_cleared(agent);
    g_auto(GStrv) finished = gc_list(agent);
    if (agent->gc->asked || !*finished ||
        ((int64_t)g_strv_length(finished) <= agent->options->gc_max_allocs && !is_disk_full(agent)))
        return;
    agent->gc->asked = g_steal_pointer(&finished);
    mailbox_spawn(agent->mailbox, ask_server, on_answer, agent);
}

void gc_start(Agent *agent)
{
    agent->collected = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Gc *gc = agent->gc = g_new(Gc, 1);
    *gc = (Gc){.retries = {"cannot ask which files may go; trying on", "collecting files again"},
               .uplink = uplink_new(agent, agent->stopping)};
    uv_timer_init(agent->loop, &gc->timer);
    gc->timer.data = agent;
    uv_timer_start(&gc->timer, on_due, PERIOD_MILLISECONDS, PERIOD_MILLISECONDS);
}

void gc_close(Agent *agent)
{
    uv_close((uv_handle_t *)&agent->gc->timer, NULL);
}

void gc_free(Agent *agent)
{
    g_hash_table_unref(agent->collected);
    uplink_free(agent->gc->uplink);
    g_free(agent->gc);
}

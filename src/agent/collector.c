#include "agent/collector.h"

#include "agent/run/allocation.h"
#include "agent/run/task_state.h"
#include "base/clock.h"

#include <sys/statvfs.h>

enum { PERIOD_MILLISECONDS = 1000 };

/* However full the disk, there is time to read why it ended, and to migrate its data. */
#define SHORTEST_STAY (10 * SECOND)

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

/* Oldest first, without those whose data a successor here is yet to take. */
static GList *list_finished(const Agent *agent)
{
    g_autoptr(GList) all = g_hash_table_get_values(agent->allocations);
    g_autoptr(GHashTable) awaited = g_hash_table_new(g_str_hash, g_str_equal);
    for (const GList *link = all; link; link = link->next) {
        const Allocation *allocation = link->data;
        if (!allocation->is_prepared && !allocation->is_ending)
            g_hash_table_add(awaited, (char *)js_string(allocation->record, "PreviousAllocation"));
    }
    GList *finished = NULL;
    for (const GList *link = all; link; link = link->next) {
        Allocation *allocation = link->data;
        if (has_finished(allocation) && !allocation->is_discarded &&
            !g_hash_table_contains(awaited, allocation->id.text))
            finished = g_list_prepend(finished, allocation);
    }
    return g_list_sort(finished, compare_ends);
}

bool collector_collect(Agent *agent, const char *id)
{
    Allocation *named = g_hash_table_lookup(agent->allocations, id);
    if (named && !named->is_discarded && !allocation_has_ended(named))
        return false;
    if (named && has_finished(named))
        collect(named);
    g_autoptr(GList) finished = *id ? NULL : list_finished(agent);
    for (const GList *link = finished; link; link = link->next)
        collect(link->data);
    return true;
}

bool collector_is_busy(const Agent *agent)
{
    g_autoptr(GList) all = g_hash_table_get_values(agent->allocations);
    for (const GList *link = all; link; link = link->next) {
        const Allocation *allocation = link->data;
        if (allocation_has_ended(allocation) &&
            (allocation->is_discarded || allocation->reported != allocation->revision))
            return true;
    }
    return false;
}

static bool is_disk_full(const Agent *agent)
{
    struct statvfs disk = {0};
    statvfs(agent->home->allocs, &disk);
    const double used = (double)(disk.f_blocks - disk.f_bfree);
    return 100 * used > (used + (double)disk.f_bavail) * agent->options->gc_disk_percent;
}

static void on_due(uv_timer_t *timer)
{
    Agent *agent = timer->data;
    g_autoptr(GList) finished = list_finished(agent);
    const GList *oldest = finished;
    for (int64_t count = g_list_length(finished); count > agent->options->gc_max_allocs; count--) {
        collect(oldest->data);
        oldest = oldest->next;
    }
    if (oldest && clock_now() > end_of(oldest->data) + SHORTEST_STAY && !collector_is_busy(agent) &&
        is_disk_full(agent))
        collect(oldest->data);
}

void collector_start(Agent *agent)
{
    agent->collected = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    uv_timer_init(agent->loop, &agent->collector);
    agent->collector.data = agent;
    uv_timer_start(&agent->collector, on_due, PERIOD_MILLISECONDS, PERIOD_MILLISECONDS);
}

void collector_close(Agent *agent)
{
    g_clear_pointer(&agent->collected, g_hash_table_unref);
    uv_close((uv_handle_t *)&agent->collector, NULL);
}

#include "model/placement/plan.h"

#include "base/clock.h"

/* Allocations that are due within this time of each other share a follow-up. */
#define FOLLOWUP_WINDOW SECOND

static void clear_action(void *action)
{
    g_free(((Action *)action)->placement);
}

Plan *plan_new(Json *job)
{
    Plan *plan = g_new(Plan, 1);
    *plan = (Plan){.job = json_object_get(job),
                   .actions = g_array_new(FALSE, FALSE, sizeof(Action)),
                   .followups = g_array_new(FALSE, FALSE, sizeof(Followup)),
                   .failed = json_object_new_object(),
                   .queued = json_object_new_object(),
                   .wants = json_object_new_array(),
                   .texts = g_string_chunk_new(4096),
                   .nodes = g_ptr_array_new_with_free_func(g_free),
                   .ports = g_array_new(FALSE, FALSE, sizeof(int))};
    g_array_set_clear_func(plan->actions, clear_action);
    return plan;
}

void plan_free(Plan *plan)
{
    g_array_unref(plan->ports);
    g_ptr_array_unref(plan->nodes);
    g_string_chunk_free(plan->texts);
    json_object_put(plan->wants);
    json_object_put(plan->queued);
    json_object_put(plan->failed);
    g_array_unref(plan->followups);
    g_array_unref(plan->actions);
    json_object_put(plan->job);
    g_free(plan);
}

static int compare_followup_times(const void *one, const void *other)
{
    const int64_t a = (*(Action *const *)one)->followup_at;
    const int64_t b = (*(Action *const *)other)->followup_at;
    return (a > b) - (a < b);
}

static void make_followups(Plan *plan)
{
    g_autoptr(GPtrArray) waiting = g_ptr_array_new();
    for (guint i = 0; i < plan->actions->len; i++)
        if (g_array_index(plan->actions, Action, i).followup_at)
            g_ptr_array_add(waiting, &g_array_index(plan->actions, Action, i));
    g_ptr_array_sort(waiting, compare_followup_times);

    int64_t window_start = 0;
    for (guint i = 0; i < waiting->len; i++) {
        Action *action = waiting->pdata[i];
        if (i == 0 || action->followup_at - window_start > FOLLOWUP_WINDOW) {
            window_start = action->followup_at;
            g_array_append_vals(plan->followups, &(Followup){.id = id_random()}, 1);
        }
        action->followup = plan->followups->len - 1;
        g_array_index(plan->followups, Followup, action->followup).time = action->followup_at;
    }
}

static int compare_nodes(const void *one, const void *other)
{
    return ((const Action *)one)->node_number - ((const Action *)other)->node_number;
}

void plan_arrange(Plan *plan)
{
    /* The sort is stable, so a step meets a node's placements in the order in which they fitted. */
    g_array_sort(plan->actions, compare_nodes);
    make_followups(plan);
}

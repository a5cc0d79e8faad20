#include "agent/task/lifecycle.h"

#include "agent/task/task_state.h"

#define MAIN ""

static bool has_failed(const Task *task)
{
    return js_bool(task->state, "Failed");
}

/* Whether a task of the stage before lets the next one begin. */
static bool is_ready(const Task *task)
{
    if (task->phase == PHASE_DEAD)
        return !has_failed(task);
    return task->phase == PHASE_RUNNING && task->intent == INTENT_RUN &&
           (task_is_sidecar(task) || task_has_hook(task, MAIN));
}

static bool holds_up(const Task *other, const Task *task)
{
    if (task_has_hook(task, "poststop"))
        return !task_has_hook(other, "poststop") && other->phase != PHASE_DEAD;
    if (task_has_hook(task, "prestart"))
        return false;
    return task_has_hook(other, task_has_hook(task, MAIN) ? "prestart" : MAIN) && !is_ready(other);
}

bool lifecycle_may_start(const GPtrArray *tasks, const Task *task)
{
    for (guint i = 0; i < tasks->len; i++)
        if (holds_up(tasks->pdata[i], task))
            return false;
    return true;
}

static bool is_to_be_killed(const Task *task)
{
    return task->phase != PHASE_DEAD && !task_has_hook(task, "poststop");
}

bool lifecycle_calls_for_end(const GPtrArray *tasks)
{
    const Task *failed = NULL;
    bool leader_is_dead = false, only_sidecars_live = true;
    for (guint i = 0; i < tasks->len; i++) {
        const Task *task = tasks->pdata[i];
        failed = has_failed(task) ? task : failed;
        leader_is_dead |= task->phase == PHASE_DEAD && js_bool(task->spec, "Leader");
        only_sidecars_live &= !is_to_be_killed(task) || task_is_sidecar(task);
    }
    if (!failed && !leader_is_dead && !only_sidecars_live)
        return false;

    for (guint i = 0; i < tasks->len; i++) {
        const Task *task = tasks->pdata[i];
        if (is_to_be_killed(task) && failed)
            task_state_add_text(task->state, "Sibling Task Failed", failed->name);
        else if (is_to_be_killed(task))
            task_state_add(task->state, leader_is_dead ? "Leader Task Dead" : "Main Tasks Dead");
    }
    return true;
}

static int turn_of(const Task *task)
{
    return js_bool(task->spec, "Leader") ? 0 : task_is_sidecar(task) ? 2 : 1;
}

void lifecycle_kill_next(const GPtrArray *tasks)
{
    int turn = INT_MAX;
    for (guint i = 0; i < tasks->len; i++)
        if (is_to_be_killed(tasks->pdata[i]))
            turn = MIN(turn, turn_of(tasks->pdata[i]));
    for (guint i = 0; i < tasks->len; i++)
        if (is_to_be_killed(tasks->pdata[i]) && turn_of(tasks->pdata[i]) == turn)
            task_kill(tasks->pdata[i]);
}

size_t lifecycle_count(const GPtrArray *tasks, const char *state)
{
    size_t count = 0;
    for (guint i = 0; i < tasks->len; i++)
        count += g_str_equal(js_string(((const Task *)tasks->pdata[i])->state, "State"), state);
    return count;
}

bool lifecycle_has_ended(const GPtrArray *tasks)
{
    return lifecycle_count(tasks, "dead") == tasks->len;
}

bool lifecycle_has_failure(const GPtrArray *tasks)
{
    for (guint i = 0; i < tasks->len; i++)
        if (has_failed(tasks->pdata[i]))
            return true;
    return false;
}

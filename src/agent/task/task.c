#include "agent/task/task.h"

#include "agent/alloc/allocation.h"
#include "agent/alloc/dir_access.h"
#include "agent/task/secrets_dir.h"
#include "agent/task/task_state.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/os/signals.h"
#include "model/job/job.h"

#define TO(phase) (1U << (phase))
#define TO_ANY_END (TO(PHASE_WAITING) | TO(PHASE_DEAD))

/* `name` is what is saved, and `state` what Nomad calls it. */
static const struct {
    const char *name, *state;
    unsigned moves;
} phases[] = {
    [PHASE_WAITING] = {"waiting", "pending", TO(PHASE_PREPARING) | TO(PHASE_DEAD)},
    [PHASE_PREPARING] = {"preparing", "pending", TO(PHASE_LAUNCHING) | TO_ANY_END},
    [PHASE_LAUNCHING] = {"launching", "pending", TO(PHASE_RUNNING) | TO_ANY_END},
    [PHASE_RUNNING] = {"running", "running", TO(PHASE_DRAINING) | TO(PHASE_STOPPING) | TO_ANY_END},
    [PHASE_DRAINING] = {"draining", "running", TO(PHASE_STOPPING) | TO_ANY_END},
    [PHASE_STOPPING] = {"stopping", "running", TO_ANY_END},
    [PHASE_DEAD] = {"dead", "dead", TO(PHASE_WAITING)},
};

static const char *const intents[] = {"run", "restart", "kill"};

static void move(Task *task, Phase phase)
{
    g_assert(phases[task->phase].moves & TO(phase));
    task->phase = phase;
    js_set_string(task->state, "State", phases[phase].state);
    if (phase == PHASE_DEAD) {
        task_state_set_time(task->state, "FinishedAt", clock_now());
        secrets_dir_wipe(task->allocation->directory, task->spec);
    } else {
        js_set(task->state, "FinishedAt", NULL);
    }
    allocation_mark_changed(task->allocation);
}

bool task_has_hook(const Task *task, const char *hook)
{
    return g_str_equal(js_string(js_member(task->spec, "Lifecycle"), "Hook"), hook);
}

bool task_is_sidecar(const Task *task)
{
    return js_bool(js_member(task->spec, "Lifecycle"), "Sidecar") &&
           !task_has_hook(task, "poststop");
}

/* Every restart comes this way, whatever its cause. */
static void follow_verdict(Task *task, Restart restart)
{
    const int64_t now = clock_now();
    restart.delay = restart_pace(restart.delay, task->restarted_at, now);
    if (restart.verdict != RESTART_DONE)
        task_state_add_restart(task->state, &restart);
    task->intent = INTENT_RUN;
    task->due = now + restart.delay;
    move(task, restart.verdict == RESTART_AGAIN ? PHASE_WAITING : PHASE_DEAD);
}

static void conclude(Task *task, TaskEnd end)
{
    if (task->intent == INTENT_KILL) {
        move(task, PHASE_DEAD);
        return;
    }
    const Restart restart =
        task->intent == INTENT_RESTART
            ? (Restart){RESTART_AGAIN}
            : restart_decide(js_member(task->allocation->record, "Job"), task->spec, end,
                             &task->window, clock_now(), g_random_double());
    follow_verdict(task, restart);
}

static void fail_to_start(Task *task, const char *event, const char *cause, TaskEnd end)
{
    task_state_add_text(task->state, event, cause);
    conclude(task, end);
}

/* An end that the task did not cause does not count against its policy. */
static void end_run(Task *task, const SupervisorStatus *status)
{
    const bool lost = !status->finished_at;
    task_state_add_exit(task->state, lost ? &(SupervisorStatus){.exit_code = -1} : status,
                        lost ? "its supervisor was killed, or the machine restarted" : NULL);
    if (task->intent == INTENT_KILL)
        task_state_add(task->state, "Killed");

    if (task->intent == INTENT_RUN && (lost || status->is_interrupted))
        follow_verdict(task, (Restart){RESTART_AGAIN, lost ? SECOND : 0, "Task was interrupted"});
    else
        conclude(task, status->exit_code == 0 ? END_SUCCESS : END_FAILURE);
}

/* On a full disk, an earlier agent may have ordered a stop and been unable to save why. */
static void recall_intent(Task *task, const SupervisorStatus *status)
{
    if (status->stop_reason == INTENT_KILL)
        task_kill(task);
    else if (status->stop_reason == INTENT_RESTART && task->intent == INTENT_RUN)
        task->intent = INTENT_RESTART;
}

static void observe(Task *task)
{
    const RunState *state = driver_handle_state(task->handle);
    const SupervisorStatus *status = &state->status;
    task->has_news = false;
    if (task->phase == PHASE_LAUNCHING && status->started_at) {
        task_state_add_at(task->state, "Started", status->started_at);
        task_state_set_time(task->state, "StartedAt", status->started_at);
        move(task, PHASE_RUNNING);
    }
    recall_intent(task, status);
    if (!state->has_ended)
        return;

    DriverHandle *handle = g_steal_pointer(&task->handle);
    if (state->launch_error)
        fail_to_start(task, "Driver Failure", state->launch_error, END_FAILURE);
    else if (status->error)
        fail_to_start(task, "Driver Failure", status->error, END_HOPELESS);
    else if (status->run || task->phase != PHASE_LAUNCHING)
        end_run(task, status);
    else if (task->inherited)
        move(task, PHASE_WAITING);
    else
        fail_to_start(task, "Driver Failure", "the supervisor could not start; is the disk full?",
                      END_FAILURE);
    driver_handle_free(handle);
}

static void on_driver_news(void *data)
{
    Task *task = data;
    task->has_news = true;
    allocation_wake(task->allocation);
}

static RunOwner owner_of(Task *task)
{
    const Agent *agent = task->allocation->agent;
    return (RunOwner){agent->loop, agent->mailbox, on_driver_news, task};
}

static TaskRun *current_run(const Task *task)
{
    return task_run_new(driver_of_task(task->spec, NULL), task->allocation->id.text, task->name,
                        task->path_prefix, task->run);
}

/* The launch is on disk before it happens, so that no later agent can make it a second time. */
static void launch(Task *task, Setup *setup)
{
    g_autoptr(GError) error = NULL;
    task->run++;
    task->inherited = false;
    move(task, PHASE_LAUNCHING);
    if (allocation_save(task->allocation, &error))
        task->handle = driver_handle_start(owner_of(task), current_run(task),
                                           g_steal_pointer(&setup->launch_spec));
    else
        fail_to_start(task, "Driver Failure", error->message, END_FAILURE);
}

static void run_hooks(void *data)
{
    hooks_run(((Task *)data)->setup);
}

static void on_prepared(void *data)
{
    Task *task = data;
    g_autoptr(Setup) setup = g_steal_pointer(&task->setup);
    task->secrets = g_steal_pointer(&setup->secrets);
    if (!allocation_release(task->allocation))
        return;
    if (task->intent == INTENT_KILL)
        move(task, PHASE_DEAD);
    else if (setup->error)
        fail_to_start(task, "Setup Failure", setup->error->message,
                      error_status(setup->error) == ERR_UNAVAILABLE ? END_FAILURE : END_HOPELESS);
    else
        launch(task, setup);
}

/* An earlier agent may have been stopped in the middle of it. */
static bool is_first_setup(const Task *task)
{
    JS_EACH_ITEM (js_member(task->state, "Events"), event)
        if (g_str_equal(js_string(event.value, "Type"), "Task Setup"))
            return false;
    return task->run == 0 && js_int(task->state, "Restarts") == 0;
}

static void prepare(Task *task)
{
    Allocation *allocation = task->allocation;
    if (is_first_setup(task))
        task_state_add_text(task->state, "Task Setup", "Building Task Directory");
    if (js_int(task->state, "Restarts") > 0)
        task->restarted_at = clock_now();
    move(task, PHASE_PREPARING);
    task->setup = setup_new(task);
    allocation_hold(allocation);
    mailbox_spawn(allocation->agent->mailbox, run_hooks, on_prepared, task);
}

static void drain(Task *task, int64_t now)
{
    const int64_t delay = js_int(task->spec, "ShutdownDelay");
    if (delay == 0 || allocation_is_hurried(task->allocation)) {
        move(task, PHASE_STOPPING);
        return;
    }
    g_autofree char *span = duration_format(delay);
    g_autofree char *text =
        g_strdup_printf("Waiting for shutdown_delay of %s before killing the task.", span);
    task_state_add_text(task->state, "Waiting for shutdown delay", text);
    task->due = now + delay;
    move(task, PHASE_DRAINING);
}

int64_t task_advance(Task *task, bool may_start, int64_t now)
{
    if (task->has_news)
        observe(task);

    if (task->phase == PHASE_WAITING && task->intent == INTENT_KILL)
        move(task, PHASE_DEAD);
    else if (task->phase == PHASE_WAITING && may_start && now >= task->due)
        prepare(task);
    else if (task->phase == PHASE_RUNNING && task->intent != INTENT_RUN)
        drain(task, now);
    else if (task->phase == PHASE_DRAINING &&
             (now >= task->due || allocation_is_hurried(task->allocation)))
        move(task, PHASE_STOPPING);

    if (task->intent != INTENT_RUN &&
        (task->phase == PHASE_LAUNCHING || task->phase == PHASE_STOPPING))
        driver_handle_stop(task->handle, (int)task->intent);
    const bool is_timed = task->phase == PHASE_WAITING || task->phase == PHASE_DRAINING;
    return is_timed && task->due > now ? task->due : INT64_MAX;
}

void task_kill(Task *task)
{
    if (task->phase == PHASE_DEAD || task->intent == INTENT_KILL)
        return;
    task->intent = INTENT_KILL;
    task_state_add_killing(task->state, js_int(task->spec, "KillTimeout"));
    if (task->setup)
        cancel_raise(task->setup->cancel);
    allocation_mark_changed(task->allocation);
}

void task_restart(Task *task, const char *reason)
{
    task_state_add_text(task->state, "Restart Signaled", reason);
    if (task->phase == PHASE_DEAD)
        follow_verdict(task, (Restart){RESTART_AGAIN});
    else
        task->intent = INTENT_RESTART;
    allocation_mark_changed(task->allocation);
}

void task_signal(Task *task, const char *signal, const char *reason)
{
    task_state_add_signal(task->state, signal, reason);
    driver_handle_signal(task->handle, signal_number(signal));
    allocation_mark_changed(task->allocation);
}

Json *task_save(const Task *task)
{
    Json *saved = json_object_new_object();
    js_set_string(saved, "Phase", phases[task->phase].name);
    js_set_string(saved, "Intent", intents[task->intent]);
    js_set_int(saved, "Run", task->run);
    js_set_int(saved, "Due", task->due);
    js_set_int(saved, "RestartedAt", task->restarted_at);
    js_set_int(saved, "WindowStart", task->window.start);
    js_set_int(saved, "WindowCount", task->window.count);
    js_set(saved, "State", json_object_get(task->state));
    return saved;
}

/* The directory may be from a release that left it open, and left secrets behind. */
static void secure_directory(const Task *task)
{
    const Allocation *allocation = task->allocation;
    g_autoptr(GError) error = NULL;
    if (allocation->is_prepared &&
        !dir_access_restrict(allocation->directory, alloc_group(allocation->record), &error))
        log_error("cannot close an allocation's directory", "alloc", allocation->id.text, "cause",
                  error->message);
    if (task->phase == PHASE_DEAD)
        secrets_dir_wipe(allocation->directory, task->spec);
}

static void resume(Task *task, Json *saved)
{
    for (Phase phase = 0; phase < G_N_ELEMENTS(phases); phase++)
        if (g_str_equal(phases[phase].name, js_string(saved, "Phase")))
            task->phase = phase == PHASE_PREPARING ? PHASE_WAITING : phase;
    for (Intent intent = 0; intent < G_N_ELEMENTS(intents); intent++)
        if (g_str_equal(intents[intent], js_string(saved, "Intent")))
            task->intent = intent;
    task->run = js_int(saved, "Run");
    task->due = js_int(saved, "Due");
    task->restarted_at = js_int(saved, "RestartedAt");
    task->window = (RestartWindow){js_int(saved, "WindowStart"), js_int(saved, "WindowCount")};
    task->state = json_object_get(js_member(saved, "State"));
    secure_directory(task);

    if (task->phase == PHASE_WAITING || task->phase == PHASE_DEAD)
        return;
    task->handle = driver_handle_recover(owner_of(task), current_run(task));
    task->inherited = true;
}

Task *task_new(Allocation *allocation, Json *spec, size_t position, Json *saved)
{
    Task *task = g_new(Task, 1);
    *task = (Task){.allocation = allocation,
                   .spec = js_copy(spec),
                   .path_prefix = g_strdup_printf("%s/%zu", allocation->state_directory, position)};
    task->name = js_string(task->spec, "Name");
    if (js_is_object(js_member(saved, "State"))) {
        resume(task, saved);
    } else {
        task->state = task_state_new();
        task_state_add(task->state, "Received");
    }
    return task;
}

void task_close(Task *task)
{
    g_clear_pointer(&task->handle, driver_handle_free);
    if (task->setup)
        cancel_raise(task->setup->cancel);
}

void task_free(Task *task)
{
    json_object_put(task->spec);
    json_object_put(task->state);
    json_object_put(task->secrets);
    g_free(task->path_prefix);
    g_free(task);
}

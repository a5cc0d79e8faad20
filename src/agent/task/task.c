#include "agent/task/task.h"

#include "agent/dirs/secrets_dir.h"
#include "agent/hooks/hooks.h"
#include "agent/task/task_state.h"
#include "base/clock.h"
#include "base/os/signals.h"
#include "model/job/job.h"

#define TO(phase) (1U << (phase))
#define TO_ANY_END (TO(PHASE_WAITING) | TO(PHASE_DEAD))

/* `name` is what is saved, and `state` what Nomad calls it. */
static const struct {
    const char *name, *state;
    unsigned transitions;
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

typedef struct {
    const char *directory;
    Json *task;
} Wipe;

static void run_wipe(void *data)
{
    g_autofree Wipe *wipe = data;
    g_autoptr(Json) task = wipe->task;
    secrets_dir_wipe(wipe->directory, task);
}

static void wipe_secrets(const Task *task)
{
    Wipe *wipe = g_new(Wipe, 1);
    *wipe = (Wipe){task->context->directory, js_copy(task->spec)};
    alloc_context_enqueue(task->context, run_wipe, NULL, wipe);
}

static void move(Task *task, Phase phase)
{
    g_assert(phases[task->phase].transitions & TO(phase));
    task->phase = phase;
    js_set_string(task->state, "State", phases[phase].state);
    if (phase == PHASE_DEAD) {
        task_state_set_time(task->state, "FinishedAt", clock_now());
        wipe_secrets(task);
    } else {
        js_set(task->state, "FinishedAt", NULL);
    }
    alloc_context_mark_changed(task->context);
}

Task *task_find(const GPtrArray *tasks, const char *name)
{
    for (guint i = 0; i < tasks->len; i++)
        if (g_str_equal(((const Task *)tasks->pdata[i])->name, name))
            return tasks->pdata[i];
    return NULL;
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

/* Restarts the task or ends it. Every restart comes through here, so that all are paced. */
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
            : restart_decide(js_member(task->context->record, "Job"), task->spec, end,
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
    task->is_reattaching = false;
    alloc_context_wake(task->context);
}

static RunOwner owner_of(Task *task)
{
    const Agent *agent = task->context->agent;
    return (RunOwner){agent->loop, agent->mailbox, on_driver_news, task};
}

static TaskRun *current_run(const Task *task)
{
    return task_run_new(driver_of_task(task->spec, NULL), task->context->id.text, task->name,
                        task->path_prefix, task->run);
}

/* The launch is on disk before it happens, so that no later agent can make it a second time. */
static void await_save(Task *task, LaunchSpec *spec)
{
    task->run++;
    task->inherited = false;
    move(task, PHASE_LAUNCHING);
    task->launch_spec = spec;
    task->launch_revision = task->context->revision;
}

/* Once the save has ended, whether well or not. */
static void launch(Task *task)
{
    const AllocContext *context = task->context;
    g_autoptr(LaunchSpec) spec = g_steal_pointer(&task->launch_spec);
    if (task->intent == INTENT_KILL)
        move(task, PHASE_DEAD);
    else if (context->saved < task->launch_revision)
        fail_to_start(task, "Driver Failure", context->save_error->message, END_FAILURE);
    else
        task->handle =
            driver_handle_start(owner_of(task), current_run(task), g_steal_pointer(&spec));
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
    if (task->context->is_closed)
        return;
    if (task->intent == INTENT_KILL)
        move(task, PHASE_DEAD);
    else if (setup->error)
        fail_to_start(task, "Setup Failure", setup->error->message,
                      error_status(setup->error) == ERR_UNAVAILABLE ? END_FAILURE : END_HOPELESS);
    else
        await_save(task, g_steal_pointer(&setup->launch_spec));
}

static void start_hooks(void *data)
{
    Task *task = data;
    alloc_context_spawn(task->context, run_hooks, on_prepared, task);
}

static void add_hook_event(void *data, const char *type, const char *text)
{
    const Task *task = data;
    task_state_add_text(task->state, type, text);
    alloc_context_mark_changed(task->context);
}

static bool is_stopped(void *data)
{
    return !alloc_is_live(((const Task *)data)->context->record);
}

/* The event is looked for too, since an earlier agent may have stopped during the first setup. */
static bool is_first_setup(const Task *task)
{
    JS_EACH_ITEM (js_member(task->state, "Events"), event)
        if (g_str_equal(js_string(event.value, "Type"), "Task Setup"))
            return false;
    return task->run == 0 && js_int(task->state, "Restarts") == 0;
}

static void prepare(Task *task)
{
    AllocContext *context = task->context;
    if (is_first_setup(task))
        task_state_add_text(task->state, "Task Setup", "Building Task Directory");
    if (js_int(task->state, "Restarts") > 0)
        task->restarted_at = clock_now();
    move(task, PHASE_PREPARING);
    const SetupOwner owner = {add_hook_event, is_stopped, task, context->tokens};
    task->setup = setup_new(context->agent, owner, context->record, task->name, context->directory);
    task->setup->secrets = g_steal_pointer(&task->secrets);

    /* The hooks wait for queued file work, or a wipe could remove what they write. */
    alloc_context_enqueue(context, NULL, start_hooks, task);
}

static void drain(Task *task, int64_t now)
{
    const int64_t delay = js_int(task->spec, "ShutdownDelay");
    if (delay == 0 || alloc_context_skips_delays(task->context)) {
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
    else if (task->launch_spec && task->context->save_tried >= task->launch_revision)
        launch(task);
    else if (task->phase == PHASE_RUNNING && task->intent != INTENT_RUN)
        drain(task, now);
    else if (task->phase == PHASE_DRAINING &&
             (now >= task->due || alloc_context_skips_delays(task->context)))
        move(task, PHASE_STOPPING);

    if (task->handle && task->intent != INTENT_RUN &&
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
    alloc_context_mark_changed(task->context);
}

void task_restart(Task *task, const char *reason)
{
    task_state_add_text(task->state, "Restart Signaled", reason);
    if (task->phase == PHASE_DEAD)
        follow_verdict(task, (Restart){RESTART_AGAIN});
    else
        task->intent = INTENT_RESTART;
    alloc_context_mark_changed(task->context);
}

void task_signal(Task *task, const char *signal, const char *reason)
{
    task_state_add_signal(task->state, signal, reason);
    driver_handle_signal(task->handle, signal_number(signal));
    alloc_context_mark_changed(task->context);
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
    js_set(saved, "State", js_copy(task->state));
    return saved;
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

    /* An earlier agent may have stopped before the wipe. */
    if (task->phase == PHASE_DEAD)
        wipe_secrets(task);
    if (task->phase == PHASE_WAITING || task->phase == PHASE_DEAD)
        return;
    task->handle = driver_handle_recover(owner_of(task), current_run(task));
    task->inherited = task->is_reattaching = true;
}

Task *task_new(AllocContext *context, Json *spec, size_t position, Json *saved)
{
    Task *task = g_new(Task, 1);
    *task = (Task){.context = context,
                   .spec = js_copy(spec),
                   .path_prefix = g_strdup_printf("%s/%zu", context->state_directory, position)};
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
    g_clear_pointer(&task->launch_spec, launch_spec_free);
    g_free(task->path_prefix);
    g_free(task);
}

#include "agent/drivers/handle.h"

#include "agent/supervisor/control.h"

#include <sys/wait.h>

enum { RETRY_MICROSECONDS = 100 * 1000 };

typedef struct {
    Order kind; /* ORDER_SIGNAL or ORDER_STOP */
    int detail;
} PendingOrder;

/* What the handle's thread works on. The loop touches it only between two steps. */
typedef struct {
    const TaskRun *run;
    LaunchSpec *spec; /* until the supervisor is started */
    pid_t child;      /* 0 if an earlier agent started it */
    Fd events;
    GArray *orders; /* of PendingOrder; a step leaves those that did not get through */
    RunState found;
} Step;

struct DriverHandle {
    RunOwner owner;
    TaskRun *run;
    RunState state;
    GArray *orders; /* of PendingOrder, for the next step */
    int stop_reason;
    bool is_recovered;

    uv_poll_t poll; /* its `data` is set once it is initialised */
    bool is_busy;   /* a thread has the step */
    bool is_freed;
    Step step;
};

static void clear_state(RunState *state)
{
    supervisor_status_clear(&state->status);
    g_free(state->launch_error);
    *state = (RunState){0};
}

/* On the thread. */

static bool attach(Step *step)
{
    const TaskRun *run = step->run;
    g_autoptr(LaunchSpec) spec = g_steal_pointer(&step->spec);
    g_autoptr(GError) error = NULL;
    if (spec) {
        spec->run = run->number;
        step->child = supervisor_start(run->path_prefix, spec, &step->events, &error);
    } else if (run->driver) {
        step->events = supervisor_open_events(run->path_prefix);
    } else {
        supervisor_order(run->path_prefix, ORDER_STOP, 0);
        fail(&error, ERR_INVALID, "this node no longer has the task's driver");
    }
    if (error)
        step->found = (RunState){.launch_error = g_strdup(error->message), .has_ended = true};
    return !error;
}

static void give_orders(Step *step)
{
    const TaskRun *run = step->run;
    for (; step->orders->len; g_array_remove_index(step->orders, 0)) {
        const PendingOrder order = g_array_index(step->orders, PendingOrder, 0);
        if (!(order.kind == ORDER_STOP ? run->driver->stop : run->driver->signal)(run,
                                                                                  order.detail)) {
            g_usleep(RETRY_MICROSECONDS);
            return;
        }
    }
}

static void observe(Step *step)
{
    const TaskRun *run = step->run;
    RunState *found = &step->found;
    found->has_ended = !supervisor_is_alive(step->events);
    found->status = supervisor_read_status(run->path_prefix, run->number);
    if (found->has_ended && step->child)
        waitpid(step->child, NULL, 0);
    if (found->has_ended && !found->status.finished_at && !found->status.error)
        run->driver->recover(run);
}

static void run_step(void *data)
{
    Step *step = &((DriverHandle *)data)->step;
    if (step->events < 0 && !attach(step))
        return;
    give_orders(step);
    observe(step);
}

/* On the loop. */

static void on_step_done(void *data);

static void start_step(DriverHandle *handle)
{
    if (handle->is_busy || handle->state.has_ended)
        return;
    if (handle->poll.data)
        uv_poll_stop(&handle->poll);
    g_array_append_vals(handle->step.orders, handle->orders->data, handle->orders->len);
    g_array_set_size(handle->orders, 0);
    handle->is_busy = true;
    mailbox_spawn(handle->owner.mailbox, run_step, on_step_done, handle);
}

static void on_readable(uv_poll_t *poll, G_GNUC_UNUSED int status, G_GNUC_UNUSED int events)
{
    start_step(poll->data);
}

static void await_events(DriverHandle *handle)
{
    if (!handle->poll.data) {
        uv_poll_init(handle->owner.loop, &handle->poll, handle->step.events);
        handle->poll.data = handle;
    }
    uv_poll_start(&handle->poll, UV_READABLE | UV_DISCONNECT, on_readable);
}

static void destroy(DriverHandle *handle)
{
    G_GNUC_UNUSED g_auto(Fd) events = handle->step.events;
    g_array_unref(handle->step.orders);
    g_array_unref(handle->orders);
    clear_state(&handle->state);
    task_run_unref(handle->run);
    g_free(handle);
}

static void on_closed(uv_handle_t *poll)
{
    destroy(poll->data);
}

static void close_when_idle(DriverHandle *handle)
{
    if (handle->is_busy)
        return;
    if (handle->poll.data)
        uv_close((uv_handle_t *)&handle->poll, on_closed);
    else
        destroy(handle);
}

/* A status that is read while the supervisor writes it may be damaged. The last one stands until
 * the event that follows the write. */
static void take_state(DriverHandle *handle)
{
    RunState *found = &handle->step.found;
    if (found->has_ended || found->status.run) {
        clear_state(&handle->state);
        handle->state = *found;
        *found = (RunState){0};
    }
    clear_state(found);
}

static void on_step_done(void *data)
{
    DriverHandle *handle = data;
    handle->is_busy = false;
    take_state(handle);

    /* A freed handle tries each order once, lest a stuck supervisor keep the agent from ending. */
    if (handle->orders->len || (handle->step.orders->len && !handle->is_freed))
        start_step(handle);
    if (handle->is_freed) {
        close_when_idle(handle);
        return;
    }
    if (!handle->is_busy && !handle->state.has_ended)
        await_events(handle);
    handle->owner.changed(handle->owner.data);
}

static DriverHandle *open_handle(RunOwner owner, TaskRun *run, LaunchSpec *spec)
{
    DriverHandle *handle = g_new(DriverHandle, 1);
    *handle = (DriverHandle){.owner = owner,
                             .run = run,
                             .orders = g_array_new(FALSE, FALSE, sizeof(PendingOrder)),
                             .is_recovered = !spec,
                             .step = {.run = run,
                                      .spec = spec,
                                      .events = -1,
                                      .orders = g_array_new(FALSE, FALSE, sizeof(PendingOrder))}};
    start_step(handle);
    return handle;
}

DriverHandle *driver_handle_start(RunOwner owner, TaskRun *run, LaunchSpec *spec)
{
    return open_handle(owner, run, spec);
}

DriverHandle *driver_handle_recover(RunOwner owner, TaskRun *run)
{
    return open_handle(owner, run, NULL);
}

void driver_handle_free(DriverHandle *handle)
{
    handle->is_freed = true;
    close_when_idle(handle);
}

const RunState *driver_handle_state(const DriverHandle *handle)
{
    return &handle->state;
}

TaskRun *driver_handle_live_run(const DriverHandle *handle)
{
    const bool is_live = handle && handle->run->driver && !handle->state.has_ended &&
                         (handle->state.status.started_at || handle->is_recovered);
    return is_live ? task_run_ref(handle->run) : NULL;
}

static void add_order(DriverHandle *handle, PendingOrder order)
{
    g_array_append_val(handle->orders, order);
    start_step(handle);
}

void driver_handle_signal(DriverHandle *handle, int signal)
{
    add_order(handle, (PendingOrder){ORDER_SIGNAL, signal});
}

void driver_handle_stop(DriverHandle *handle, int reason)
{
    if (reason != handle->stop_reason)
        add_order(handle, (PendingOrder){ORDER_STOP, handle->stop_reason = reason});
}

/* The two tables of drivers, and the handle through which the loop uses a row. */
#include "agent/drivers/handle.h"
#include "fixture.h"
#include "model/job/driver_rules.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

/* A driver that records its calls, and the files of a supervisor, whose part the test plays. */
static struct {
    uv_loop_t loop;
    Mailbox *mailbox;
    GThread *loop_thread;
    GString *calls;
    int refusals; /* how many more orders do not get through */
    char *directory, *path_prefix, *events_path, *status_path;
    Fd events;
} world;

static void clear_world(void)
{
    if (!world.directory)
        return;
    unlink(world.events_path);
    unlink(world.status_path);
    rmdir(world.directory);
}

TestSuite(drivers, .timeout = 60, .fini = clear_world);

static Json *task_with(const char *driver)
{
    Json *task = json_object_new_object();
    js_set_string(task, "Driver", driver);
    return task;
}

Test(drivers, the_agent_runs_every_driver_that_the_server_accepts)
{
    cr_assert_not_null(driver_rules[0]);
    for (const DriverRules *const *row = driver_rules; *row; row++) {
        const DriverRules *rules = *row;
        g_autoptr(Json) task = task_with(rules->name);
        cr_expect_not_null(driver_of_task(task, NULL), "the agent lacks %s", rules->name);
        cr_expect_eq(driver_rules_of_task(task), rules, "%s has two rows", rules->name);
        cr_expect(rules->options && rules->validate && rules->reaches_node, "%s is incomplete",
                  rules->name);
    }
}

Test(drivers, the_server_accepts_every_driver_that_the_agent_runs)
{
    for (const Driver *const *row = drivers; *row; row++) {
        const Driver *driver = *row;
        g_autoptr(Json) task = task_with(driver->name);
        cr_expect_not_null(driver_rules_of_task(task), "the server lacks %s", driver->name);
        cr_expect_eq(driver_of_task(task, NULL), driver, "%s has two rows", driver->name);
        cr_expect(driver->fingerprint && driver->start && driver->recover && driver->signal &&
                      driver->stop && driver->exec && driver->stats,
                  "%s is incomplete", driver->name);
    }
}

Test(drivers, a_driver_that_the_agent_lacks_is_named_in_the_error)
{
    g_autoptr(Json) task = task_with("qemu");
    g_autoptr(GError) error = NULL;
    cr_expect_null(driver_of_task(task, &error));
    EXPECT_ERROR(error, ERR_INVALID, "this node has no driver \"qemu\"");
}

static bool record(const char *call, int detail)
{
    const bool is_refused = world.refusals > 0;
    world.refusals -= is_refused;
    g_string_append_printf(world.calls, "%s%s%s %d;", is_refused ? "refused " : "",
                           g_thread_self() == world.loop_thread ? "ON THE LOOP " : "", call,
                           detail);
    return !is_refused;
}

static void record_recover(const TaskRun *run)
{
    record("recover", (int)run->number);
}

static bool record_signal(G_GNUC_UNUSED const TaskRun *run, int signal)
{
    return record("signal", signal);
}

/* The supervisor ends, as if it were killed. */
static bool record_stop(G_GNUC_UNUSED const TaskRun *run, int reason)
{
    close(fd_steal(&world.events));
    return record("stop", reason);
}

static const Driver recorder = {
    .name = "recorder", .recover = record_recover, .signal = record_signal, .stop = record_stop};

static void ignore(G_GNUC_UNUSED void *data)
{
}

static void write_status(const char *members)
{
    g_autofree char *text = g_strdup_printf("{\"Format\":1,\"Content\":{%s}}", members);
    cr_assert(g_file_set_contents(world.status_path, text, -1, NULL));
}

/* Of run 3, whose supervisor lives until `world.events` is closed. */
static DriverHandle *recover_run(const Driver *driver)
{
    uv_loop_init(&world.loop);
    world.mailbox = mailbox_new(&world.loop);
    world.loop_thread = g_thread_self();
    world.calls = g_string_new(NULL);
    world.directory = g_dir_make_tmp("drivers-XXXXXX", NULL);
    world.path_prefix = g_build_filename(world.directory, "0", NULL);
    world.events_path = g_strconcat(world.path_prefix, ".events", NULL);
    world.status_path = g_strconcat(world.path_prefix, ".status", NULL);
    cr_assert_eq(mkfifo(world.events_path, 0600), 0);
    world.events = open(world.events_path, O_RDWR | O_CLOEXEC);
    write_status("\"Run\":3,\"StartedAt\":5");
    return driver_handle_recover((RunOwner){&world.loop, world.mailbox, ignore},
                                 task_run_new(driver, "alloc", "task", world.path_prefix, 3));
}

static const RunState *await_end(const DriverHandle *handle)
{
    while (!driver_handle_state(handle)->has_ended)
        uv_run(&world.loop, UV_RUN_ONCE);
    return driver_handle_state(handle);
}

static void free_and_end_loop(DriverHandle *handle)
{
    driver_handle_free(handle);
    mailbox_close(world.mailbox);
    uv_run(&world.loop, UV_RUN_DEFAULT);
    mailbox_free(world.mailbox);
    cr_expect_eq(uv_loop_close(&world.loop), 0);
}

Test(drivers, orders_reach_the_row_off_the_loop_and_in_order_though_one_is_refused)
{
    world.refusals = 1;
    DriverHandle *handle = recover_run(&recorder);
    driver_handle_signal(handle, SIGHUP);
    driver_handle_signal(handle, SIGKILL);
    driver_handle_stop(handle, 2);
    driver_handle_stop(handle, 2);

    cr_expect_eq(await_end(handle)->status.finished_at, 0);
    EXPECT_TEXT(world.calls->str, "refused signal 1;signal 1;signal 9;stop 2;recover 3;");
    free_and_end_loop(handle);
}

Test(drivers, a_run_whose_end_is_recorded_needs_no_recovery)
{
    DriverHandle *handle = recover_run(&recorder);
    while (!driver_handle_state(handle)->status.started_at)
        uv_run(&world.loop, UV_RUN_ONCE);
    g_autoptr(TaskRun) run = driver_handle_live_run(handle);
    cr_expect_not_null(run);

    write_status("\"Run\":3,\"StartedAt\":5,\"FinishedAt\":6,\"ExitCode\":7");
    close(world.events);

    cr_expect_eq(await_end(handle)->status.exit_code, 7);
    cr_expect_null(driver_handle_live_run(handle));
    EXPECT_TEXT(world.calls->str, "");
    free_and_end_loop(handle);
}

Test(drivers, a_freed_handle_tries_its_orders_once_and_lets_the_loop_end)
{
    world.refusals = INT_MAX;
    DriverHandle *handle = recover_run(&recorder);
    driver_handle_signal(handle, SIGHUP);
    free_and_end_loop(handle);
    EXPECT_TEXT(world.calls->str, "refused signal 1;");
}

Test(drivers, a_run_whose_driver_is_gone_ends_with_an_error)
{
    DriverHandle *handle = recover_run(NULL);
    driver_handle_signal(handle, SIGHUP);
    cr_expect_null(driver_handle_live_run(handle));
    EXPECT_TEXT(await_end(handle)->launch_error, "this node no longer has the task's driver");
    free_and_end_loop(handle);
}

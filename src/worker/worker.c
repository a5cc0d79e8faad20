#include "worker/worker.h"

#include "base/log.h"
#include "base/os/file.h"
#include "db/migrate.h"
#include "worker/cache/listener.h"
#include "worker/dispatch.h"
#include "worker/periodic.h"

#include <sys/signalfd.h>

typedef struct {
    uv_loop_t loop;
    uv_poll_t stop_signals;
    Pool *pool;
    Dispatcher *dispatcher;
    FastcgiServer *server;
    Listener *listener;
    Periodic *periodic;
} Worker;

static bool check_connection(const void *data, Db *db, GError **error)
{
    const Application *application = data;
    return schema_check(NULL, db, error) && application->check(application->data, db, error);
}

/* A database that is down may come back, so only one that answers can stop the start. */
static bool check_database(DbOptions database, DbOptions direct, GError **error)
{
    database.check = direct.check = check_connection;
    g_autoptr(GError) failure = NULL;
    if (listener_test(direct, database, &failure) || error_status(failure) == ERR_UNAVAILABLE)
        return true;
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

/* Once serving, a wrong schema or key is the operator's fault and not the caller's. */
static bool check_while_serving(const void *data, Db *db, GError **error)
{
    g_autoptr(GError) failure = NULL;
    return check_connection(data, db, &failure) ||
           fail(error, ERR_UNAVAILABLE, "database unavailable: %s", failure->message);
}

static void on_changes(void *data, Changes *changes)
{
    Worker *worker = data;
    dispatcher_wake(worker->dispatcher, changes);
    periodic_wake(worker->periodic, changes);
}

static void on_caught_up(void *data, int64_t round, bool succeeded)
{
    dispatcher_caught_up(((Worker *)data)->dispatcher, round, succeeded);
}

static void on_mirror_answer(void *data, const Notification *answer)
{
    dispatcher_hear_mirror(((Worker *)data)->dispatcher, answer);
}

static void on_drained(void *data)
{
    Worker *worker = data;
    pool_close(worker->pool);
}

/* The stop signals are read from a descriptor. A handler would interrupt libfcgi's read, which then
 * drops the request. Call this before any thread starts. */
static Fd divert_stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

/* From here on SIGINT ends the worker at once. SIGTERM does not, since it often comes twice: to the
 * process, and to its process group. */
static void allow_interruption(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigtimedwait(&signals, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

static void on_stop_signal(uv_poll_t *poll, G_GNUC_UNUSED int status, G_GNUC_UNUSED int events)
{
    Worker *worker = poll->data;
    allow_interruption();
    log_info("worker stopping");
    uv_close((uv_handle_t *)poll, NULL);
    listener_close(worker->listener);
    periodic_close(worker->periodic);
    dispatcher_drain(worker->dispatcher);
    fastcgi_server_drain(worker->server, on_drained, worker);
}

bool worker_run(const Application *application, const WorkerOptions *options, GError **error)
{
    DbOptions database = {.address = options->database,
                          .application = "allocd serve",
                          .timeout = options->database_timeout,
                          .check = check_while_serving,
                          .check_data = application};
    DbOptions direct = database;
    direct.application = "allocd listener";
    direct.address = options->listen_database ? options->listen_database : options->database;
    DbStandby standby = {0};
    const DbOptions replica = {.address = options->replica,
                               .application = "allocd serve",
                               .timeout = options->database_timeout,
                               .check = schema_check,
                               .standby = &standby};
    if (!check_database(database, direct, error))
        return false;

    /* Statements are prepared only on a direct connection, and the listener's is never a pooler. */
    direct.prepares = true;
    database.prepares = !options->listen_database;

    g_auto(Fd) stop_signals = divert_stop_signals();
    if (stop_signals < 0)
        return fail_errno(error, "cannot watch for signals");

    Worker worker;
    uv_loop_t *loop = &worker.loop;
    uv_loop_init(loop);
    worker.pool = pool_new(loop, options->threads, database, replica);
    worker.periodic = periodic_new(loop, application, worker.pool);
    worker.dispatcher = dispatcher_new(loop, application, worker.pool, options->limits);
    worker.server =
        fastcgi_server_new(loop, options->socket, dispatcher_callbacks(worker.dispatcher));
    worker.listener = listener_new(
        loop, direct, (ListenerCallbacks){&worker, on_changes, on_caught_up, on_mirror_answer});
    dispatcher_set_listener(worker.dispatcher, worker.listener);

    uv_poll_init(loop, &worker.stop_signals, stop_signals);
    worker.stop_signals.data = &worker;
    uv_poll_start(&worker.stop_signals, UV_READABLE, on_stop_signal);

    log_info("worker serving");
    uv_run(loop, UV_RUN_DEFAULT);

    listener_free(worker.listener);
    fastcgi_server_free(worker.server);
    dispatcher_free(worker.dispatcher);
    periodic_free(worker.periodic);
    pool_free(worker.pool);
    uv_loop_close(loop);
    return true;
}

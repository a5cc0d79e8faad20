#include "server/server.h"

#include "base/log.h"
#include "db/schema.h"
#include "server/chores.h"
#include "server/dispatch.h"
#include "server/listener.h"

static const int stop_signals[] = {SIGTERM, SIGINT};

typedef struct {
    uv_loop_t loop;
    uv_signal_t signals[G_N_ELEMENTS(stop_signals)];
    Pool *pool;
    Dispatcher *dispatcher;
    Gateway *gateway;
    Listener *listener;
    Chores *chores;
} Server;

static bool check_connection(const void *data, Db *db, GError **error)
{
    const Application *application = data;
    return schema_check(NULL, db, error) && application->check(application->data, db, error);
}

/* A database that is down may come back, so only one that answers can stop the start. */
static bool check_database(DbOptions options, GError **error)
{
    options.check = check_connection;
    g_autoptr(Db) db = db_new(options);
    g_autoptr(GError) failure = NULL;
    if (db_connect(db, &failure) || error_status(failure) == ERR_UNAVAILABLE)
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
    Server *server = data;
    dispatcher_wake(server->dispatcher, changes);
    chores_wake(server->chores, changes);
}

static void on_drained(void *data)
{
    Server *server = data;
    pool_close(server->pool);
}

/* With the handlers gone, a second signal ends the worker at once. */
static void on_stop_signal(uv_signal_t *signal, G_GNUC_UNUSED int number)
{
    Server *server = signal->data;
    log_info("worker stopping");
    for (size_t i = 0; i < G_N_ELEMENTS(stop_signals); i++)
        uv_close((uv_handle_t *)&server->signals[i], NULL);
    listener_close(server->listener);
    chores_close(server->chores);
    dispatcher_hurry(server->dispatcher);
    gateway_drain(server->gateway, on_drained, server);
}

bool server_run(const Application *application, const ServerOptions *options, GError **error)
{
    DbOptions database = {.address = options->database,
                          .application = "allocd serve",
                          .timeout = options->database_timeout,
                          .check = check_while_serving,
                          .check_data = application};
    if (!check_database(database, error))
        return false;

    Server server;
    uv_loop_t *loop = &server.loop;
    uv_loop_init(loop);
    server.pool = pool_new(loop, options->threads, database);
    server.chores = chores_new(loop, application, server.pool);
    server.dispatcher = dispatcher_new(loop, application, server.pool);
    server.gateway = gateway_new(loop, options->socket, dispatcher_callbacks(server.dispatcher));
    database.application = "allocd listener";
    server.listener = listener_new(loop, database, on_changes, &server);

    /* After the gateway, since libfcgi installs handlers of its own. */
    for (size_t i = 0; i < G_N_ELEMENTS(stop_signals); i++) {
        uv_signal_init(loop, &server.signals[i]);
        server.signals[i].data = &server;
        uv_signal_start(&server.signals[i], on_stop_signal, stop_signals[i]);
    }

    log_info("worker serving");
    uv_run(loop, UV_RUN_DEFAULT);

    listener_free(server.listener);
    gateway_free(server.gateway);
    dispatcher_free(server.dispatcher);
    chores_free(server.chores);
    pool_free(server.pool);
    uv_loop_close(loop);
    return true;
}

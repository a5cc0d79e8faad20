#include "agent/agent.h"

#include "agent/alloc/alloc_set.h"
#include "agent/alloc/gc.h"
#include "agent/dirs/alloc_dir.h"
#include "agent/http/server.h"
#include "agent/node/fingerprint.h"
#include "agent/supervisor/control.h"
#include "agent/uplink/heartbeat.h"
#include "base/log.h"
#include "base/os/blocking.h"

#include <malloc.h>

static const int stop_signals[] = {SIGTERM, SIGINT, SIGHUP};

/* The agent, and the parts at its top. */
typedef struct {
    Agent agent;
    AllocSet *allocations;
    Gc *gc;
    uv_signal_t signals[G_N_ELEMENTS(stop_signals)];
    GError *failure;
} Daemon;

static void stop(Daemon *daemon)
{
    Agent *agent = &daemon->agent;
    if (agent->is_stopping)
        return;
    agent->is_stopping = true;
    cancel_raise(agent->stopping);
    for (size_t i = 0; i < G_N_ELEMENTS(stop_signals); i++)
        uv_close((uv_handle_t *)&daemon->signals[i], NULL);
    alloc_set_close(daemon->allocations);
    gc_close(daemon->gc);
    mailbox_close(agent->mailbox);
}

static void on_stop_signal(uv_signal_t *signal, G_GNUC_UNUSED int number)
{
    log_info("agent stopping; its tasks go on");
    stop(signal->data);
}

static void on_registration(void *data, const GError *refusal)
{
    Daemon *daemon = data;
    if (refusal) {
        daemon->failure = g_error_copy(refusal);
        stop(daemon);
    } else if (!daemon->agent.is_stopping) {
        log_info("agent registered", "node", daemon->agent.data_dir->node_id.text, "address",
                 daemon->agent.address);
        alloc_set_follow_server(daemon->allocations);
    }
}

static void on_reconnection(void *data)
{
    alloc_set_repeat_reports(((Daemon *)data)->allocations);
}

/* The node registers only now, or the server could send an allocation whose leftovers are still
 * being removed. */
static void on_restored(void *data)
{
    Daemon *daemon = data;
    if (!daemon->agent.is_stopping)
        heartbeat_start(&daemon->agent, (HeartbeatPorts){on_registration, on_reconnection, daemon});
}

/* What must block on this thread is done here, before the loop runs. */
static void start(Daemon *daemon)
{
    Agent *agent = &daemon->agent;
    for (size_t i = 0; i < G_N_ELEMENTS(stop_signals); i++) {
        uv_signal_init(agent->loop, &daemon->signals[i]);
        daemon->signals[i].data = daemon;
        uv_signal_start(&daemon->signals[i], on_stop_signal, stop_signals[i]);
    }
    daemon->allocations = alloc_set_new(agent);
    daemon->gc = gc_start(agent, daemon->allocations);
    agent->address = agent_server_start(agent, daemon->allocations, &daemon->failure);
    g_autoptr(GPtrArray) states =
        agent->address ? alloc_state_read_all(agent->data_dir, &daemon->failure) : NULL;
    if (states)
        alloc_set_restore(daemon->allocations, states, on_restored, daemon);
    else
        stop(daemon);
}

bool agent_run(const AgentOptions *options, GError **error)
{
    if (!client_check_address(options->server, error))
        return fail_within(error, "server");
    g_autoptr(DataDir) data_dir = data_dir_open(options->directory, error);
    g_autoptr(Json) node = data_dir ? fingerprint_node(options, data_dir, error) : NULL;
    if (!node)
        return false;

    /* Threads come and go, and would each leave an arena behind. */
    mallopt(M_ARENA_MAX, 1);
    process_raise_descriptor_limit();

    uv_loop_t loop;
    uv_loop_init(&loop);
    g_autoptr(Cancel) stopping = cancel_new();
    Daemon daemon = {{.options = options,
                      .data_dir = data_dir,
                      .mailbox = mailbox_new(&loop),
                      .stopping = stopping,
                      .loop = &loop,
                      .node = node}};
    start(&daemon);
    blocking_set_forbidden(true);
    uv_run(&loop, UV_RUN_DEFAULT);
    blocking_set_forbidden(false);

    gc_free(daemon.gc);
    alloc_set_free(daemon.allocations);
    g_free(daemon.agent.address);
    mailbox_free(daemon.agent.mailbox);
    uv_loop_close(&loop);

    if (daemon.failure)
        g_propagate_error(error, daemon.failure);
    return !daemon.failure;
}

bool agent_end_tasks(const char *directory, GError **error)
{
    g_autoptr(DataDir) data_dir = data_dir_open(directory, error);
    if (!data_dir)
        return false;
    g_autoptr(GPtrArray) states = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) ids = data_dir_list_allocations(data_dir);
    for (char **id = ids; *id; id++)
        g_ptr_array_add(states, g_build_filename(data_dir->state, *id, NULL));
    g_ptr_array_add(states, NULL);
    supervisor_interrupt_all((char **)states->pdata);
    for (char **id = ids; *id; id++) {
        g_autofree char *files = g_build_filename(data_dir->allocs, *id, NULL);
        g_autofree char *state = g_build_filename(data_dir->state, *id, NULL);
        alloc_dir_wipe_secrets(files, state);
    }
    return true;
}

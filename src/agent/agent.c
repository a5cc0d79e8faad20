#include "agent/agent.h"

#include "agent/alloc/alloc_dir.h"
#include "agent/alloc/alloc_set.h"
#include "agent/alloc/gc.h"
#include "agent/fingerprint.h"
#include "agent/http/server.h"
#include "agent/supervisor/control.h"
#include "agent/uplink/alloc_watch.h"
#include "agent/uplink/heartbeat.h"
#include "agent/uplink/reporter.h"
#include "base/clock.h"
#include "base/log.h"

#include <malloc.h>

#define CAUTION (10 * SECOND)

static const int stop_signals[] = {SIGTERM, SIGINT, SIGHUP};

typedef struct {
    Agent agent;
    uv_signal_t signals[G_N_ELEMENTS(stop_signals)];
    GError *failure;
} Life;

static void stop(Life *life)
{
    Agent *agent = &life->agent;
    if (agent->is_stopping)
        return;
    agent->is_stopping = true;
    cancel_raise(agent->stopping);
    for (size_t i = 0; i < G_N_ELEMENTS(stop_signals); i++)
        uv_close((uv_handle_t *)&life->signals[i], NULL);
    alloc_set_close(agent);
    gc_close(agent);
    reporter_close(agent->reporter);
    mailbox_close(agent->mailbox);
}

static void on_stop_signal(uv_signal_t *signal, G_GNUC_UNUSED int number)
{
    log_info("agent stopping; its tasks go on");
    stop(signal->data);
}

static void on_registration(void *data, const GError *refusal)
{
    Life *life = data;
    if (refusal) {
        life->failure = g_error_copy(refusal);
        stop(life);
    } else if (!life->agent.is_stopping) {
        log_info("agent registered", "node", life->agent.data_dir->node_id.text, "address",
                 life->agent.address);
        alloc_watch_start(&life->agent);
    }
}

static void live(Life *life)
{
    Agent *agent = &life->agent;
    for (size_t i = 0; i < G_N_ELEMENTS(stop_signals); i++) {
        uv_signal_init(agent->loop, &life->signals[i]);
        life->signals[i].data = life;
        uv_signal_start(&life->signals[i], on_stop_signal, stop_signals[i]);
    }
    agent->reporter = reporter_new(agent);
    gc_start(agent);
    if ((agent->address = agent_server_start(agent, &life->failure)) &&
        alloc_set_restore(agent, &life->failure))
        heartbeat_start(agent, on_registration, life);
    else
        stop(life);
    uv_run(agent->loop, UV_RUN_DEFAULT);
    reporter_free(agent->reporter);
    gc_free(agent);
    g_free(agent->address);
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
    g_autoptr(GHashTable) allocations = g_hash_table_new(g_str_hash, g_str_equal);
    Life life = {{.options = options,
                  .data_dir = data_dir,
                  .mailbox = mailbox_new(&loop),
                  .stopping = stopping,
                  .loop = &loop,
                  .node = node,
                  .allocations = allocations,
                  .cautious_until = clock_now() + CAUTION}};
    live(&life);
    mailbox_free(life.agent.mailbox);
    uv_loop_close(&loop);

    if (life.failure)
        g_propagate_error(error, life.failure);
    return !life.failure;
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

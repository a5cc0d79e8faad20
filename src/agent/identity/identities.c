#include "agent/identity/identities.h"

#include "agent/alloc/allocation.h"
#include "agent/identity/key_watch.h"
#include "agent/identity/manager.h"
#include "agent/identity/signer.h"
#include "agent/task/task_state.h"
#include "agent/uplink/uplink.h"
#include "base/log.h"
#include "base/os/safe_path.h"
#include "model/identity/identity.h"
#include "model/identity/signed_token.h"
#include "model/job/job.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define TOKENS_FILE "identities.json"
#define MOST_DOUBT (10 * SECOND)

/* One identity of one task, watched for as long as the allocation lives. */
typedef struct {
    Task *task;
    const Json *block;
    IdentityWatch *watch;
    bool has_had_one; /* from this agent; if not, the task may have this very token already */
} Delivery;

struct Identities {
    Allocation *allocation;
    IdentityManager *manager;
    GArray *deliveries;
    char *told; /* the rejections that the tasks' events have */

    /* The key of a saved token may have been removed since. No task starts until the server has
     * said, or this time has come. */
    int64_t doubted_until;
    bool has_ended;

    /* The thread's, during a call. */
    char *path;
    Json *names, *results;
};

static void call_server(void *data)
{
    Identities *identities = data;
    const Agent *agent = identities->allocation->agent;
    g_autoptr(Uplink) uplink = uplink_new(agent, agent->stopping);
    g_autoptr(Json) body = signer_request(identities->names);
    g_autoptr(GError) error = NULL;
    g_autoptr(Json) reply = uplink_call(
        uplink, (UplinkCall){identities->path, js_text(body), .timeout = 7 * SECOND}, &error);
    identities->results = signer_match(identities->names, reply, "the server does not answer");
}

static void on_answer(void *data)
{
    Identities *identities = data;
    g_autoptr(Json) results = g_steal_pointer(&identities->results);
    g_clear_pointer(&identities->names, json_object_put);
    if (allocation_release(identities->allocation))
        manager_receive(identities->manager, results, clock_now());
}

static void sign(void *data, Json *names)
{
    Identities *identities = data;
    identities->names = js_copy(names);
    allocation_hold(identities->allocation);
    mailbox_spawn(identities->allocation->agent->mailbox, call_server, on_answer, identities);
}

static char *tokens_path(const Allocation *allocation)
{
    return g_build_filename(allocation->state_directory, TOKENS_FILE, NULL);
}

static void save(void *data, Json *tokens)
{
    const Allocation *allocation = ((Identities *)data)->allocation;
    g_autofree char *path = tokens_path(allocation);
    g_autoptr(GError) error = NULL;
    g_mkdir_with_parents(allocation->state_directory, 0700);
    if (!state_write(path, tokens, &error))
        log_error("cannot save identities", "alloc", allocation->id.text, "cause", error->message);
}

static void add_held_keys(Agent *agent, Json *keys)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, agent->allocations);
    for (void *allocation; g_hash_table_iter_next(&each, NULL, &allocation);)
        manager_add_signing_keys(((Allocation *)allocation)->identities->manager, keys);
}

/* A variable cannot be replaced in a running task, so its events say why that token is refused. */
static void tell_of_dead_variable(const Identities *identities, const Delivery *delivery,
                                  const Json *keys)
{
    Task *task = delivery->task;
    const char *name = js_string(delivery->block, "Name");
    const char *token = identities_get(identities, task, name);
    g_autofree char *key_id = token ? token_signer_id(token) : NULL;
    g_autofree char *variable = identity_variable(delivery->block);
    if (!variable || !key_id || !js_has(keys, key_id) || task->phase != PHASE_RUNNING ||
        g_str_equal(js_string(delivery->block, "ChangeMode"), "restart"))
        return;
    g_autofree char *text = g_strdup_printf(
        "Identity[%s]: its signing key was removed; %s is invalid until the task restarts", name,
        variable);
    task_state_add_text(task->state, "Identity", text);
}

static void revoke_tokens(Identities *identities, const Json *keys)
{
    Allocation *allocation = identities->allocation;
    if (identities->doubted_until)
        allocation_wake(allocation);
    identities->doubted_until = 0;
    if (!manager_revoke(identities->manager, keys))
        return;
    log_info("replacing identities whose signing key was removed", "alloc", allocation->id.text);
    for (guint i = 0; i < identities->deliveries->len; i++)
        tell_of_dead_variable(identities, &g_array_index(identities->deliveries, Delivery, i),
                              keys);
    allocation_mark_changed(allocation);
}

static void on_keys_checked(Agent *agent, const Json *gone)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, agent->allocations);
    for (void *allocation; g_hash_table_iter_next(&each, NULL, &allocation);)
        revoke_tokens(((Allocation *)allocation)->identities, gone);
}

/* A node without identities keeps no request waiting for the keys. */
static void watch_keys(Agent *agent)
{
    if (!agent->watches_keys)
        key_watch_start(agent, (KeyWatchPorts){add_held_keys, on_keys_checked});
    agent->watches_keys = true;
}

Identities *identities_new(Allocation *allocation)
{
    g_autofree char *path = tokens_path(allocation);
    g_autoptr(Json) saved = state_read(path, NULL);
    g_autoptr(Json) names = identity_list(allocation->record, allocation->agent->node);
    Identities *identities = g_new(Identities, 1);
    *identities = (Identities){
        allocation,
        manager_new(names, saved, (ManagerPorts){sign, save, identities}, g_random_int()),
        g_array_new(FALSE, FALSE, sizeof(Delivery)),
        .doubted_until = saved ? clock_now() + MOST_DOUBT : 0,
        .path = signer_path(js_int(allocation->record, "CreateIndex"))};
    if (js_length(names))
        watch_keys(allocation->agent);

    JS_EACH_ITEM (names, name) {
        Task *task = allocation_task(allocation, js_string(name.value, "Task"));
        g_autofree char *key = signer_key_of(name.value);
        if (task && !*js_string(name.value, "Service"))
            g_array_append_vals(
                identities->deliveries,
                &(Delivery){task, identity_block(task->spec, js_string(name.value, "Identity")),
                            manager_watch(identities->manager, key)},
                1);
    }
    return identities;
}

void identities_free(Identities *identities)
{
    manager_free(identities->manager);
    g_array_unref(identities->deliveries);
    g_free(identities->told);
    g_free(identities->path);
    g_free(identities);
}

bool identities_write_file(Fd task_directory, const Json *block, const char *token, GError **error)
{
    g_autofree char *path = identity_file(block);
    g_autoptr(GBytes) content = g_bytes_new_static(token, strlen(token));
    struct stat owner;
    return !path ||
           (fstat(task_directory, &owner) == 0 &&
            safe_path_replace(task_directory, path, content, 0600,
                              geteuid() == 0 ? &(Account){owner.st_uid, owner.st_gid} : NULL)) ||
           fail_errno(error, "cannot write %s", path);
}

static void announce(const Delivery *delivery)
{
    const char *mode = js_string(delivery->block, "ChangeMode");
    const bool signals = g_str_equal(mode, "signal");
    g_autofree char *reason =
        g_strdup_printf("Identity[%s]: new %stoken acquired", js_string(delivery->block, "Name"),
                        signals ? "Identity " : "");
    if (signals)
        task_signal(delivery->task, js_string(delivery->block, "ChangeSignal"), reason);
    else if (g_str_equal(mode, "restart") && delivery->task->intent == INTENT_RUN &&
             !delivery->task->allocation->is_ending)
        task_restart(delivery->task, reason);
}

/* Only to a running task: the files of one that has ended are wiped, and must stay so. */
static void deliver(Delivery *delivery)
{
    Task *task = delivery->task;
    const bool is_running = g_str_equal(js_string(task->state, "State"), "running");
    const char *token = is_running ? watch_take(delivery->watch) : NULL;
    if (!token)
        return;

    g_autofree char *path = g_build_filename(task->allocation->directory, task->name, NULL);
    g_auto(Fd) directory = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    g_autoptr(GError) error = NULL;
    if (!identities_write_file(directory, delivery->block, token, &error)) {
        task_state_add_text(task->state, "Identity", error->message);
        allocation_mark_changed(task->allocation);
    } else if (delivery->has_had_one && task->phase == PHASE_RUNNING) {
        announce(delivery);
    }
    delivery->has_had_one = true;
}

/* A failed renewal is nobody's concern while the old token lasts. */
static void tell_rejections(Identities *identities, int64_t now)
{
    Allocation *allocation = identities->allocation;
    g_autofree char *text =
        manager_is_ready(identities->manager, now) ? NULL : manager_rejections(identities->manager);
    if (!g_strcmp0(text, identities->told))
        return;
    for (guint i = 0; text && i < allocation->tasks->len; i++) {
        const Task *task = allocation->tasks->pdata[i];
        if (task->phase != PHASE_DEAD)
            task_state_add_text(task->state, "Identity", text);
    }
    g_free(identities->told);
    identities->told = g_steal_pointer(&text);
    allocation_mark_changed(allocation);
}

bool identities_are_void(const Identities *identities)
{
    const Allocation *allocation = identities->allocation;
    return allocation->is_discarded || allocation->is_unknown ||
           status_has_finished(js_string(allocation->record, "ClientStatus"));
}

static void end(Identities *identities)
{
    g_autofree char *path = tokens_path(identities->allocation);
    manager_shutdown(identities->manager);
    if (!identities->has_ended && unlink(path) != 0 && errno != ENOENT)
        log_warn("cannot delete saved identities", "path", path, "cause", g_strerror(errno));
    identities->has_ended = true;
}

int64_t identities_advance(Identities *identities, int64_t now)
{
    if (allocation_has_ended(identities->allocation))
        end(identities);

    /* Renewal goes on if the server takes a lost allocation back. */
    if (identities->has_ended || identities_are_void(identities))
        return INT64_MAX;
    for (guint i = 0; i < identities->deliveries->len; i++)
        deliver(&g_array_index(identities->deliveries, Delivery, i));
    tell_rejections(identities, now);
    const int64_t due = manager_run(identities->manager, now);
    return now < identities->doubted_until ? MIN(due, identities->doubted_until) : due;
}

bool identities_are_ready(const Identities *identities, int64_t now)
{
    return (now >= identities->doubted_until && manager_is_ready(identities->manager, now)) ||
           identities_are_void(identities);
}

const char *identities_get(const Identities *identities, const Task *task, const char *name)
{
    g_autofree char *key = signer_key(task->name, "", name);
    return manager_get(identities->manager, key);
}

Json *identities_hand_over(Identities *identities, const Task *task)
{
    Json *tokens = json_object_new_object();
    for (guint i = 0; i < identities->deliveries->len; i++) {
        Delivery *delivery = &g_array_index(identities->deliveries, Delivery, i);
        const char *name = js_string(delivery->block, "Name");
        if (delivery->task != task || !identities_get(identities, task, name))
            continue;
        watch_take(delivery->watch);
        delivery->has_had_one = true;
        js_set_string(tokens, name, identities_get(identities, task, name));
    }
    return tokens;
}

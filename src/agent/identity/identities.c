#include "agent/identity/identities.h"

#include "agent/dirs/alloc_state.h"
#include "agent/dirs/secrets_dir.h"
#include "agent/identity/manager.h"
#include "agent/identity/signer.h"
#include "agent/task/lifecycle.h"
#include "agent/task/task_state.h"
#include "agent/uplink/uplink.h"
#include "base/log.h"
#include "model/identity/identity.h"
#include "model/identity/signed_token.h"

#define MOST_DOUBT (10 * SECOND)

/* One identity of one task, watched for as long as the allocation lives. */
typedef struct {
    Task *task;
    const Json *block;
    IdentityWatch *watch;
    bool has_had_one; /* from this agent; if not, the task may have this very token already */
} Delivery;

struct Identities {
    AllocContext *context;
    const GPtrArray *tasks;
    IdentityManager *manager;
    GArray *deliveries;
    char *told; /* the rejections that the tasks' events have */

    /* The key that signed a saved token may have been removed since. No task starts until the
     * server has listed its keys, or this time has come. */
    int64_t doubted_until;
    bool exist, are_void, is_ending, has_ended;

    /* The thread's, during a call. */
    char *path;
    Json *names, *results;
};

static void call_server(void *data)
{
    Identities *identities = data;
    const Agent *agent = identities->context->agent;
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
    if (!identities->context->is_closed)
        manager_receive(identities->manager, results, clock_now());
}

static void sign(void *data, Json *names)
{
    Identities *identities = data;
    identities->names = js_copy(names);
    alloc_context_spawn(identities->context, call_server, on_answer, identities);
}

typedef struct {
    const AllocContext *context;
    Json *tokens;
} TokenSave;

static void write_tokens(void *data)
{
    g_autofree TokenSave *save = data;
    g_autoptr(Json) tokens = save->tokens;
    g_autoptr(GError) error = NULL;
    if (!alloc_state_write_tokens(save->context->state_directory, tokens, &error))
        log_error(tokens ? "cannot save identities" : "cannot delete saved identities", "alloc",
                  save->context->id.text, "cause", error->message);
}

/* With no tokens, it deletes the saved ones. */
static void save(void *data, Json *tokens)
{
    AllocContext *context = ((Identities *)data)->context;
    TokenSave *save = g_new(TokenSave, 1);
    *save = (TokenSave){context, tokens ? js_copy(tokens) : NULL};
    alloc_context_enqueue(context, write_tokens, NULL, save);
}

static const char *get_token(void *data, const char *task, const char *identity)
{
    g_autofree char *key = signer_key(task, "", identity);
    return manager_get(((Identities *)data)->manager, key);
}

void identities_add_signing_keys(const Identities *identities, Json *keys)
{
    manager_add_signing_keys(identities->manager, keys);
}

/* A variable cannot be replaced in a running task, so its events say why that token is refused. */
static void tell_of_dead_variable(Identities *identities, const Delivery *delivery,
                                  const Json *keys)
{
    Task *task = delivery->task;
    const char *name = js_string(delivery->block, "Name");
    const char *token = get_token(identities, task->name, name);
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

void identities_revoke(Identities *identities, const Json *keys)
{
    if (identities->doubted_until)
        alloc_context_wake(identities->context);
    identities->doubted_until = 0;
    if (!manager_revoke(identities->manager, keys))
        return;
    log_info("replacing identities whose signing key was removed", "alloc",
             identities->context->id.text);
    for (guint i = 0; i < identities->deliveries->len; i++)
        tell_of_dead_variable(identities, &g_array_index(identities->deliveries, Delivery, i),
                              keys);
    alloc_context_mark_changed(identities->context);
}

Identities *identities_new(AllocContext *context, const GPtrArray *tasks, const Json *saved)
{
    g_autoptr(Json) names = identity_list(context->record, context->agent->node);
    Identities *identities = g_new(Identities, 1);
    *identities = (Identities){
        context,
        tasks,
        manager_new(names, saved, (ManagerPorts){sign, save, identities}, g_random_int()),
        g_array_new(FALSE, FALSE, sizeof(Delivery)),
        .doubted_until = saved ? clock_now() + MOST_DOUBT : 0,
        .exist = js_length(names) > 0,
        .path = signer_path(js_int(context->record, "CreateIndex"))};

    JS_EACH_ITEM (names, name) {
        Task *task = task_find(tasks, js_string(name.value, "Task"));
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

bool identities_exist(const Identities *identities)
{
    return identities->exist;
}

/* Signals or restarts a task whose token has changed, as its identity block asks. */
static void announce(const Identities *identities, const Delivery *delivery)
{
    const char *mode = js_string(delivery->block, "ChangeMode");
    const bool signals = g_str_equal(mode, "signal");
    g_autofree char *reason =
        g_strdup_printf("Identity[%s]: new %stoken acquired", js_string(delivery->block, "Name"),
                        signals ? "Identity " : "");
    if (signals)
        task_signal(delivery->task, js_string(delivery->block, "ChangeSignal"), reason);
    else if (g_str_equal(mode, "restart") && delivery->task->intent == INTENT_RUN &&
             !identities->is_ending)
        task_restart(delivery->task, reason);
}

/* A renewed token on its way into its task's file. */
typedef struct {
    const Identities *identities;
    const Delivery *delivery;
    int64_t run; /* the task's run that is to be told of it; 0 for none */

    /* The thread's. */
    char *task_directory;
    Json *block;
    Secret *token;
    GError *error;
} Renewal;

static void write_renewal(void *data)
{
    Renewal *renewal = data;
    g_auto(Fd) directory =
        open(renewal->task_directory, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    G_GNUC_UNUSED const bool is_written =
        secrets_dir_write_identity(directory, renewal->block, renewal->token, &renewal->error);
}

static void on_renewal_written(void *data)
{
    g_autofree Renewal *renewal = data;
    g_autoptr(GError) error = renewal->error;
    const Task *task = renewal->delivery->task;
    g_free(renewal->task_directory);
    json_object_put(renewal->block);
    secret_free(renewal->token);
    if (error) {
        task_state_add_text(task->state, "Identity", error->message);
        alloc_context_mark_changed(task->context);
    } else if (task->run == renewal->run && task->phase == PHASE_RUNNING &&
               !task->context->is_closed) {
        announce(renewal->identities, renewal->delivery);
    }
}

/* Only a running task gets a token: the files of one that has ended are wiped, and must stay so. */
static void deliver(const Identities *identities, Delivery *delivery)
{
    const Task *task = delivery->task;
    const bool is_running = g_str_equal(js_string(task->state, "State"), "running");
    const char *token = is_running ? watch_take(delivery->watch) : NULL;
    if (!token)
        return;

    Renewal *renewal = g_new(Renewal, 1);
    *renewal = (Renewal){identities,
                         delivery,
                         delivery->has_had_one ? task->run : 0,
                         g_build_filename(task->context->directory, task->name, NULL),
                         js_copy((Json *)delivery->block),
                         g_strdup(token)};
    delivery->has_had_one = true;
    alloc_context_enqueue(task->context, write_renewal, on_renewal_written, renewal);
}

/* Tasks get an event for a rejected signing only while they lack a valid token. */
static void tell_rejections(Identities *identities, int64_t now)
{
    g_autofree char *text =
        manager_is_ready(identities->manager, now) ? NULL : manager_rejections(identities->manager);
    if (!g_strcmp0(text, identities->told))
        return;
    for (guint i = 0; text && i < identities->tasks->len; i++) {
        const Task *task = identities->tasks->pdata[i];
        if (task->phase != PHASE_DEAD)
            task_state_add_text(task->state, "Identity", text);
    }
    g_free(identities->told);
    identities->told = g_steal_pointer(&text);
    alloc_context_mark_changed(identities->context);
}

int64_t identities_advance(Identities *identities, bool are_void, bool is_ending, int64_t now)
{
    identities->are_void = are_void;
    identities->is_ending = is_ending;
    if (!identities->has_ended && lifecycle_has_ended(identities->tasks)) {
        identities->has_ended = true;
        manager_shutdown(identities->manager);
        if (identities->exist)
            save(identities, NULL);
    }

    /* Being void is not final: renewal goes on if the server takes a lost allocation back. */
    if (identities->has_ended || are_void)
        return INT64_MAX;
    for (guint i = 0; i < identities->deliveries->len; i++)
        deliver(identities, &g_array_index(identities->deliveries, Delivery, i));
    tell_rejections(identities, now);
    const int64_t due = manager_run(identities->manager, now);
    return now < identities->doubted_until ? MIN(due, identities->doubted_until) : due;
}

bool identities_are_ready(const Identities *identities, int64_t now)
{
    return (now >= identities->doubted_until && manager_is_ready(identities->manager, now)) ||
           identities->are_void;
}

static TokenStanding standing(void *data)
{
    const Identities *identities = data;
    return identities->are_void                            ? TOKENS_VOID
           : identities_are_ready(identities, clock_now()) ? TOKENS_VALID
                                                           : TOKENS_EXPIRED;
}

static Json *hand_over(void *data, const char *task)
{
    Identities *identities = data;
    Json *tokens = json_object_new_object();
    for (guint i = 0; i < identities->deliveries->len; i++) {
        Delivery *delivery = &g_array_index(identities->deliveries, Delivery, i);
        const char *name = js_string(delivery->block, "Name");
        const char *token = get_token(identities, task, name);
        if (!g_str_equal(delivery->task->name, task) || !token)
            continue;
        watch_take(delivery->watch);
        delivery->has_had_one = true;
        js_set_string(tokens, name, token);
    }
    return tokens;
}

TokenSource identities_token_source(Identities *identities)
{
    return (TokenSource){get_token, hand_over, standing, identities};
}

#include "agent/hooks/setup.h"

#include "model/job/job.h"

Setup *setup_new(const Agent *agent, SetupOwner owner, Json *alloc, const char *task,
                 const char *directory)
{
    Setup *setup = g_new(Setup, 1);
    *setup = (Setup){.owner = owner,
                     .agent = agent,
                     .alloc = js_copy(alloc),
                     .node = js_copy(agent->node),
                     .directory = g_strdup(directory),
                     .cancel = cancel_new(),
                     .task_directory = -1,
                     .environment = json_object_new_object(),
                     .unmet = json_object_new_object()};
    setup->task = group_task(alloc_group(setup->alloc), task);
    return setup;
}

void setup_free(Setup *setup)
{
    G_GNUC_UNUSED g_auto(Fd) task_directory = setup->task_directory;
    json_object_put(setup->alloc);
    json_object_put(setup->node);
    json_object_put(setup->environment);
    g_clear_pointer(&setup->launch_spec, launch_spec_free);
    json_object_put(setup->secrets);
    json_object_put(setup->unmet);
    g_free(setup->directory);
    g_free(setup->account);
    cancel_free(setup->cancel);
    g_clear_error(&setup->error);
    g_free(setup);
}

/* The arguments and the result of one call to the loop. */
typedef struct {
    const char *name, *text;
    const SetupOwner *owner;
    const char *task;
    Secret *token;
    Json *tokens;
    TokenStanding standing;
    bool is_stopped;
} LoopCall;

static LoopCall call_loop(const Setup *setup, Callback callback, LoopCall call)
{
    call.owner = &setup->owner;
    call.task = js_string(setup->task, "Name");
    mailbox_call(setup->agent->mailbox, callback, &call);
    return call;
}

static void add_event(void *data)
{
    const LoopCall *call = data;
    call->owner->add_event(call->owner->data, call->name, call->text);
}

void setup_add_event(const Setup *setup, const char *type, const char *text)
{
    call_loop(setup, add_event, (LoopCall){type, text});
}

static void check_stopped(void *data)
{
    LoopCall *call = data;
    call->is_stopped = call->owner->is_stopped(call->owner->data);
}

bool setup_is_stopped(const Setup *setup)
{
    return call_loop(setup, check_stopped, (LoopCall){0}).is_stopped;
}

static void copy_token(void *data)
{
    LoopCall *call = data;
    const char *token = call->owner->tokens.get(call->owner->tokens.data, call->task, call->name);
    call->token = g_strdup(token ? token : "none");
}

Secret *setup_token(const Setup *setup, const char *identity)
{
    return call_loop(setup, copy_token, (LoopCall){identity}).token;
}

static void check_tokens(void *data)
{
    LoopCall *call = data;
    call->standing = call->owner->tokens.standing(call->owner->tokens.data);
}

TokenStanding setup_token_standing(const Setup *setup)
{
    return call_loop(setup, check_tokens, (LoopCall){0}).standing;
}

static void hand_over(void *data)
{
    LoopCall *call = data;
    call->tokens = call->owner->tokens.hand_over(call->owner->tokens.data, call->task);
}

Json *setup_take_tokens(const Setup *setup)
{
    const Json *standard = js_member(setup->task, "Identity");
    const bool is_given_any = js_member(setup->task, "Identities") || js_bool(standard, "Env") ||
                              js_bool(standard, "File");
    return is_given_any ? call_loop(setup, hand_over, (LoopCall){0}).tokens : NULL;
}

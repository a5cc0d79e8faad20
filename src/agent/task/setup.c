/* What passes between the loop and the hooks' thread. */
#include "agent/alloc/allocation.h"
#include "agent/task/task_state.h"
#include "base/clock.h"
#include "model/job/job.h"

Setup *setup_new(Task *task)
{
    Allocation *allocation = task->allocation;
    Setup *setup = g_new(Setup, 1);
    *setup = (Setup){.owner = task,
                     .agent = allocation->agent,
                     .alloc = js_copy(allocation->record),
                     .node = js_copy(allocation->agent->node),
                     .directory = g_strdup(allocation->directory),
                     .cancel = cancel_new(),
                     .secrets = g_steal_pointer(&task->secrets),
                     .task_directory = -1,
                     .environment = json_object_new_object(),
                     .unmet = json_object_new_object()};
    setup->task = group_task(alloc_group(setup->alloc), task->name);
    return setup;
}

void setup_free(Setup *setup)
{
    G_GNUC_UNUSED g_auto(Fd) task_directory = setup->task_directory;
    json_object_put(setup->alloc);
    json_object_put(setup->node);
    json_object_put(setup->environment);
    g_clear_pointer(&setup->launch_spec, launch_spec_free);
    json_object_put(setup->tokens);
    json_object_put(setup->secrets);
    json_object_put(setup->unmet);
    g_free(setup->directory);
    g_free(setup->account);
    cancel_free(setup->cancel);
    g_clear_error(&setup->error);
    g_free(setup);
}

typedef struct {
    Task *task;
    const char *subject, *text;
    Secret *token;
    Json *tokens;
    TokenStanding standing;
    bool is_stopped;
} Note;

static void add_event(void *data)
{
    const Note *note = data;
    task_state_add_text(note->task->state, note->subject, note->text);
    allocation_mark_changed(note->task->allocation);
}

void setup_tell(const Setup *setup, const char *type, const char *text)
{
    mailbox_call(setup->agent->mailbox, add_event, &(Note){setup->owner, type, text});
}

static void copy_token(void *data)
{
    Note *note = data;
    const char *token =
        identities_get(note->task->allocation->identities, note->task, note->subject);
    note->token = g_strdup(token ? token : "none");
}

Secret *setup_token(const Setup *setup, const char *identity)
{
    Note note = {setup->owner, identity};
    mailbox_call(setup->agent->mailbox, copy_token, &note);
    return note.token;
}

static void judge_tokens(void *data)
{
    Note *note = data;
    const Identities *identities = note->task->allocation->identities;
    note->standing = identities_are_void(identities)                 ? TOKENS_VOID
                     : identities_are_ready(identities, clock_now()) ? TOKENS_VALID
                                                                     : TOKENS_EXPIRED;
}

TokenStanding setup_token_standing(const Setup *setup)
{
    Note note = {setup->owner};
    mailbox_call(setup->agent->mailbox, judge_tokens, &note);
    return note.standing;
}

static void look_for_stop(void *data)
{
    Note *note = data;
    note->is_stopped = !alloc_is_live(note->task->allocation->record);
}

bool setup_is_stopped(const Setup *setup)
{
    Note note = {setup->owner};
    mailbox_call(setup->agent->mailbox, look_for_stop, &note);
    return note.is_stopped;
}

static void hand_over(void *data)
{
    Note *note = data;
    note->tokens = identities_hand_over(note->task->allocation->identities, note->task);
}

void setup_take_tokens(Setup *setup)
{
    Note note = {setup->owner};
    if (js_member(setup->task, "Identities") ||
        js_bool(js_member(setup->task, "Identity"), "Env") ||
        js_bool(js_member(setup->task, "Identity"), "File"))
        mailbox_call(setup->agent->mailbox, hand_over, &note);
    setup->tokens = note.tokens;
}

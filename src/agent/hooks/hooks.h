/* The work before each start of a task: an ordered list of hooks, which block. They run on a thread
 * of their own, and this is all that they share. */
#pragma once
#include "agent/context.h"
#include "agent/supervisor/launch_spec.h"

typedef struct Task Task;

typedef struct {
    /* Given. */
    Task *owner; /* the loop's: see setup_tell */
    const Agent *agent;
    Json *alloc, *node;
    const Json *task; /* inside `alloc` */
    char *directory;  /* the allocation's */
    Cancel *cancel;
    Json *secrets; /* by block and key; NULL if they are yet to be read */

    /* Filled in along the way. */
    Account *account; /* NULL for the agent's own */
    Fd task_directory;
    Json *environment;
    Json *tokens;    /* by the identity's name */
    Json *unmet;     /* see Names */
    size_t inserted; /* see Names */
    LaunchSpec *launch_spec;
    GError *error;
} Setup;

/* On the loop. It makes copies of what the hooks need. */
Setup *setup_new(Task *task);
void setup_free(Setup *setup);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Setup, setup_free)

/* For a hook that waits. These have the loop add an event, or look up a renewed token. */
void setup_tell(const Setup *setup, const char *type, const char *text);
Secret *setup_token(const Setup *setup, const char *identity);

typedef enum { TOKENS_VALID, TOKENS_EXPIRED, TOKENS_VOID } TokenStanding;
TokenStanding setup_token_standing(const Setup *setup);

/* Whether the server no longer wants the allocation to run. */
bool setup_is_stopped(const Setup *setup);

/* Fills in `tokens`, as late as can be: a wait for secrets may outlast them. */
void setup_take_tokens(Setup *setup);

/* Leaves `launch_spec` or `error`. An error that may pass is ERR_UNAVAILABLE. */
void hooks_run(Setup *setup);

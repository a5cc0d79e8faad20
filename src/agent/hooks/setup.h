/* What a task's hooks work on. They run on a thread of their own, so a Setup holds copies, and the
 * functions here ask the loop for what may have changed since. */
#pragma once
#include "agent/core/context.h"
#include "agent/supervisor/launch_spec.h"

typedef enum {
    TOKENS_VALID,
    TOKENS_EXPIRED, /* and yet to be renewed */
    TOKENS_VOID,    /* the server has written the allocation off, and accepts none */
} TokenStanding;

/* An allocation's identity tokens. These are called on the loop. */
typedef struct {
    /* The latest one, or NULL. Borrowed. */
    const char *(*get)(void *data, const char *task, const char *identity);

    /* All of a task that is about to start, by name. They then count as delivered. */
    Json *(*hand_over)(void *data, const char *task);

    TokenStanding (*standing)(void *data);
    void *data;
} TokenSource;

/* The task that is being set up. These are called on the loop. */
typedef struct {
    void (*add_event)(void *data, const char *type, const char *text);
    bool (*is_stopped)(void *data);
    void *data;
    TokenSource tokens;
} SetupOwner;

typedef struct {
    /* Given. */
    SetupOwner owner;
    const Agent *agent;
    Json *alloc, *node;
    const Json *task; /* inside `alloc` */
    char *directory;  /* the allocation's */
    Cancel *cancel;
    Json *secrets; /* by block and key; NULL if they are yet to be read */

    /* Filled in by the hooks. */
    Account *account; /* NULL for the agent's own */
    Fd task_directory;
    Json *environment;
    Json *unmet;     /* see Names */
    size_t inserted; /* see Names */
    LaunchSpec *launch_spec;
    GError *error;
} Setup;

/* On the loop. It copies the allocation's record and the node. */
Setup *setup_new(const Agent *agent, SetupOwner owner, Json *alloc, const char *task,
                 const char *directory);
void setup_free(Setup *setup);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Setup, setup_free)

/* The rest are for the hooks' thread, and wait for the loop. */
void setup_add_event(const Setup *setup, const char *type, const char *text);

/* Whether the server no longer wants the allocation to run. */
bool setup_is_stopped(const Setup *setup);

Secret *setup_token(const Setup *setup, const char *identity);
TokenStanding setup_token_standing(const Setup *setup);

/* The task's tokens, by name; NULL if it is given none. Call this as late as can be, since a wait
 * for secrets may outlast a token. */
Json *setup_take_tokens(const Setup *setup);

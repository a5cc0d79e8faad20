/* The work before each start of a task: an ordered list of hooks, which block. They run on a thread
 * of their own, and this is all that they share. */
#pragma once
#include "agent/context.h"
#include "base/process.h"

typedef struct {
    /* Given. */
    const Agent *agent;
    Json *alloc, *node;
    const Json *task; /* inside `alloc` */
    char *directory;  /* the allocation's */
    Cancel *cancel;

    /* Filled in along the way. */
    Account *account; /* NULL for the agent's own */
    Fd task_directory;
    Json *environment;
    Json *brief; /* for the supervisor */
    GError *error;
} Setup;

/* Copies the JSON. */
Setup *setup_new(const Agent *agent, Json *alloc, const char *task, const char *directory);
void setup_free(Setup *setup);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Setup, setup_free)

/* Leaves `brief` or `error`. An error that may pass is ERR_UNAVAILABLE. */
void hooks_run(Setup *setup);

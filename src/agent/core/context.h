/* What every part of a running agent is given: its settings, its directory, its node and its loop.
 */
#pragma once
#include "agent/core/data_dir.h"
#include "agent/core/mailbox.h"
#include "agent/core/options.h"

typedef struct {
    /* Any thread may use these. */
    const AgentOptions *options;
    const DataDir *data_dir;
    Mailbox *mailbox;
    Cancel *stopping;

    /* These belong to the loop. */
    uv_loop_t *loop;
    Json *node;
    char *address; /* of its HTTP server */
    bool is_stopping;
} Agent;

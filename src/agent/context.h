/* What the parts of a running agent share. It belongs to the loop, except where it says otherwise.
 */
#pragma once
#include "agent/data_dir.h"
#include "agent/mailbox.h"
#include "agent/options.h"

typedef struct Gc Gc;
typedef struct Reporter Reporter;

typedef struct {
    /* Any thread may use these. */
    const AgentOptions *options;
    const DataDir *data_dir;
    Mailbox *mailbox;
    Cancel *stopping;

    uv_loop_t *loop;
    Json *node;
    char *address;           /* of its HTTP server */
    GHashTable *allocations; /* id to Allocation */
    Reporter *reporter;
    Gc *gc;
    GHashTable *collected; /* ids, lest late news of one starts it again */

    /* After a start, what is on disk may be stale. No task is launched until the server has spoken,
     * or this time has come. */
    int64_t cautious_until;
    bool watches_keys; /* see identity/key_watch.h */
    bool is_stopping;
} Agent;

/* What an allocation shares with its parts (tasks, identities, services): where it is, how to have
 * it advanced, and how to work off the loop. On the loop, except where it says otherwise.
 *
 * No part reacts to an event directly. It records the event and wakes the allocation, whose state
 * machine then looks at all of its state and takes the steps that are due. So an agent that starts
 * from the state on disk needs no separate code for recovery. */
#pragma once
#include "agent/core/context.h"
#include "agent/hooks/setup.h"

typedef struct AllocContext AllocContext;

/* Takes the steps that are due. Gives the time to be called again, or INT64_MAX. */
typedef int64_t (*AllocAdvance)(const AllocContext *context, void *data);

struct AllocContext {
    /* These never change, so any thread may read them. */
    const Agent *agent;
    Id id;
    char *directory, *state_directory;

    Json *record; /* as the server last gave it */
    TokenSource tokens;

    /* Each change raises `revision`. The other two follow it as saves end. */
    int64_t revision, saved;
    int64_t save_tried; /* above `saved` if the last save failed */
    GError *save_error; /* why it did */

    bool is_closed;

    /* Private. */
    AllocAdvance advance;
    Callback release;
    void *data; /* for `advance`, and once it is closed for `release` */
    uv_timer_t timer;
    GQueue disk_queue;
    int holds;
};

void alloc_context_init(AllocContext *context, const Agent *agent, const char *id, Json *record,
                        AllocAdvance advance, void *data);

/* It is advanced no more. Once all work that is queued or running has ended, the context is cleared
 * and `release` is called. */
void alloc_context_close(AllocContext *context, Callback release, void *data);

/* Has the allocation advanced, soon. The second is for a change that is to be saved and reported.
 */
void alloc_context_wake(AllocContext *context);
void alloc_context_mark_changed(AllocContext *context);

/* Runs `work` on a new thread, then `done` on the loop, and then wakes the allocation. The
 * allocation and its parts stay valid until then, but may have been closed. */
void alloc_context_spawn(AllocContext *context, Callback work, Callback done, void *data);

/* The same for short work on the allocation's files, which is done one item at a time, in the order
 * of the calls. Either function may be NULL. With no `work`, `done` just waits for its turn, and is
 * called at once if the queue is empty. */
void alloc_context_enqueue(AllocContext *context, Callback work, Callback done, void *data);

bool alloc_context_has_disk_work(const AllocContext *context);

/* Whether the server asks that shutdown delays be skipped. */
bool alloc_context_skips_delays(const AllocContext *context);

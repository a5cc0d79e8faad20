/* One allocation on this node. On the loop.
 *
 * Nothing here reacts to an event as such. Whatever changes something wakes the allocation, which
 * then looks at all of its state and makes the moves that are due. So an agent that starts from the
 * state on disk needs no recovery of its own. */
#pragma once
#include "agent/alloc/services.h"
#include "agent/identity/identities.h"
#include "agent/uplink/retry_log.h"

/* The reporter's notes on an allocation whose report the server has refused. */
typedef struct {
    bool is_suspect; /* it was in a call that was refused, and is now sent alone */
    int64_t due;
    size_t left_out;
    RetryLog retries;
} Refusal;

struct Allocation {
    Agent *agent;
    Id id;
    char *directory, *state_directory;
    Json *record; /* as the server last gave it */
    GPtrArray *tasks;
    Services *services;
    Identities *identities;

    /* These are saved. */
    bool is_prepared; /* it has its directory, with any data that it inherits */
    bool is_ending;
    int64_t kill_at; /* once it is ending: when the group's shutdown_delay is over */
    Json *health;    /* its DeploymentStatus; NULL until that is decided */

    int64_t watched_since, well_since; /* for its health */
    bool is_discarded;                 /* it goes, with its files, once its tasks have ended */
    bool is_unknown;                   /* to the server: its tasks end, and its files stay */
    bool is_closed;

    /* A change raises the first. The others follow. */
    int64_t revision, saved, reported;
    bool is_record_saved;
    Refusal refusal;

    struct DirWork *dir_work; /* a thread is making or removing its directory */
    uv_timer_t timer;
    int holds;
};

/* These add it to the agent's allocations. */
void allocation_receive(Agent *agent, Json *record);
G_GNUC_WARN_UNUSED_RESULT bool allocation_restore(Agent *agent, const char *id, GError **error);

void allocation_update(Allocation *allocation, Json *record);
void allocation_discard(Allocation *allocation);

/* The server has no record of it, nor of having removed it. */
void allocation_mark_unknown(Allocation *allocation);

/* Takes it out of the agent's allocations, and leaves its tasks and files as they are. */
void allocation_close(Allocation *allocation);

/* Has it make its moves, soon. The second is for a change that is to be saved and reported. */
void allocation_wake(Allocation *allocation);
void allocation_mark_changed(Allocation *allocation);

/* Around work on a thread. Releasing wakes it; or gives false if it was closed meanwhile, and then
 * it may be gone. */
void allocation_hold(Allocation *allocation);
G_GNUC_WARN_UNUSED_RESULT bool allocation_release(Allocation *allocation);

G_GNUC_WARN_UNUSED_RESULT bool allocation_save(Allocation *allocation, GError **error);

/* NULL if it has no such task. */
Task *allocation_task(const Allocation *allocation, const char *name);

bool allocation_has_ended(const Allocation *allocation);

/* Whether shutdown delays are to be skipped. */
bool allocation_is_hurried(const Allocation *allocation);

/* An update, as docs/developing/node-protocol.md has it; and the server's taking it. */
Json *allocation_report(Allocation *allocation);
void allocation_note_reported(Allocation *allocation, int64_t revision);

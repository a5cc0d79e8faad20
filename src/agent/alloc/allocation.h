/* The data of one allocation on this node, and the parts that it owns. state_machine.h advances it.
 * On the loop. */
#pragma once
#include "agent/alloc/services.h"
#include "agent/dirs/alloc_state.h"
#include "agent/identity/identities.h"

typedef struct {
    AllocContext context;
    GPtrArray *tasks;
    Services *services;
    Identities *identities;

    /* These are saved. */
    bool is_prepared; /* it has its directory, with any data that it inherits */
    bool is_ending;
    int64_t kill_at; /* once it is ending: when the group's shutdown_delay is over */
    Json *health;    /* its DeploymentStatus; NULL until that is decided */

    int64_t watched_since, healthy_since; /* see health.h */
    bool is_discarded;                    /* it goes, with its files, once its tasks have ended */
    bool is_unknown;                      /* to the server: its tasks end, and its files stay */

    /* See dir_worker.h. */
    Cancel *dir_work; /* not NULL while a thread makes or removes its directory */
    bool is_removed;

    /* See checkpoint.h. */
    bool has_checkpoint_queued, is_record_saved;
    int64_t save_again_at;
    int64_t submitted, reported; /* the revisions that the reporter and the server have */
} Allocation;

/* For a new allocation, `state` has only the id and the record. */
Allocation *allocation_new(const Agent *agent, const AllocState *state, AllocAdvance advance,
                           void *data);

/* Frees it, once its threads have ended. Its tasks and files stay as they are. */
void allocation_close(Allocation *allocation);

void allocation_update(Allocation *allocation, Json *record);
void allocation_discard(Allocation *allocation);

/* The server has no record of it, nor of having removed it. */
void allocation_mark_unknown(Allocation *allocation);

/* NULL if it has no such task. */
Task *allocation_task(const Allocation *allocation, const char *name);

bool allocation_has_ended(const Allocation *allocation);

/* What progress.json is to hold. It is a copy, which a thread may have. */
Json *allocation_progress(const Allocation *allocation);

/* An update for the server, as docs/developing/node-protocol.md has it. Later changes to the
 * allocation do not affect it. */
Json *allocation_report(const Allocation *allocation);

/* The server has taken that report, so the events in it need not be kept. */
void allocation_note_reported(Allocation *allocation, const Json *report, int64_t revision);

/* A claim: the lease on one job's evaluations (sql/scheduler/queue.sql). */
#pragma once
#include "db/db.h"

/* The fields are those of the type api.claim. Its lists end with NULL. */
typedef struct {
    char *lease, *namespace, *job_id;
    int64_t job_index; /* 0 if the job is gone */
    bool is_exhausted, is_rolling, is_rerun;
    int64_t conflicts, index, now, node_index;
    char *epoch;
    char **evals, **later_evals, **silent_nodes;
    char *blocked_eval; /* may be NULL */
} Claim;

/* Claims the next job that is due. If there is none, `*claim` stays NULL, and `pause` is lowered to
 * the time until there may be. */
G_GNUC_WARN_UNUSED_RESULT
bool claim_next(Db *db, bool only_small, Claim **claim, int64_t *pause, GError **error);

void claim_free(Claim *claim);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Claim, claim_free)

typedef enum {
    RELEASE_UNFINISHED, /* the job has changed, or part of the plan is left to do */
    RELEASE_CONFLICT,   /* nothing of the plan could be applied */
    RELEASE_ROLLING,    /* a rolling update has begun */
    RELEASE_LARGE,      /* the worker has no room for another plan of several steps */
    RELEASE_OUTAGE,
} ReleaseReason;

/* Each of these ends the lease, and does nothing if it has ended already. */

/* The job is planned again. */
G_GNUC_WARN_UNUSED_RESULT
bool claim_release(const Claim *claim, Db *db, ReleaseReason reason, GError **error);

/* The same after a delay, and it uses up a try. */
G_GNUC_WARN_UNUSED_RESULT
bool claim_fail(const Claim *claim, Db *db, const char *cause, GError **error);

/* For a claim that is exhausted: its evaluations become `failed`. */
G_GNUC_WARN_UNUSED_RESULT bool claim_give_up(const Claim *claim, Db *db, GError **error);

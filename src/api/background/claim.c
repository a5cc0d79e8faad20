#include "api/background/claim.h"

#include "base/clock.h"

#include <string.h>

/* From PostgreSQL's text of an array of ids, which may be NULL. */
static char **split_ids(const char *array)
{
    g_autofree char *inside = array ? g_strndup(array + 1, strlen(array) - 2) : g_strdup("");
    GPtrArray *ids = g_ptr_array_new();
    char *rest = NULL;
    for (char *id = strtok_r(inside, ",", &rest); id; id = strtok_r(NULL, ",", &rest))
        g_ptr_array_add(ids, g_strdup(id));
    g_ptr_array_add(ids, NULL);
    return (char **)g_ptr_array_free(ids, FALSE);
}

bool claim_next(Db *db, bool only_small, Claim **claim, int64_t *pause, GError **error)
{
    g_autoptr(Rows) row = db_call(db, "api.evals_claim", DB_ARGS(DB_BOOL(only_small)), error);
    if (!row)
        return false;
    if (!rows_text(row, 0, "lease")) {
        if (rows_text(row, 0, "pause_ms"))
            *pause = MIN(rows_int(row, 0, "pause_ms"), *pause / MILLISECOND) * MILLISECOND;
        return true;
    }

    *claim = g_new(Claim, 1);
    **claim = (Claim){.lease = g_strdup(rows_text(row, 0, "lease")),
                      .namespace = g_strdup(rows_text(row, 0, "namespace")),
                      .job_id = g_strdup(rows_text(row, 0, "job_id")),
                      .job_index = rows_int(row, 0, "job_index"),
                      .is_exhausted = rows_bool(row, 0, "is_exhausted"),
                      .is_rolling = rows_bool(row, 0, "is_rolling"),
                      .is_rerun = rows_bool(row, 0, "is_rerun"),
                      .conflicts = rows_int(row, 0, "conflicts"),
                      .index = rows_int(row, 0, "index"),
                      .now = rows_int(row, 0, "now"),
                      .node_index = rows_int(row, 0, "node_index"),
                      .epoch = g_strdup(rows_text(row, 0, "epoch")),
                      .evals = split_ids(rows_text(row, 0, "evals")),
                      .later_evals = split_ids(rows_text(row, 0, "later_evals")),
                      .silent_nodes = split_ids(rows_text(row, 0, "silent_nodes")),
                      .blocked_eval = g_strdup(rows_text(row, 0, "blocked_eval"))};
    return true;
}

void claim_free(Claim *claim)
{
    g_free(claim->lease);
    g_free(claim->namespace);
    g_free(claim->job_id);
    g_free(claim->epoch);
    g_strfreev(claim->evals);
    g_strfreev(claim->later_evals);
    g_strfreev(claim->silent_nodes);
    g_free(claim->blocked_eval);
    g_free(claim);
}

bool claim_release(const Claim *claim, Db *db, ReleaseReason reason, GError **error)
{
    static const char *const names[] = {[RELEASE_UNFINISHED] = "unfinished",
                                        [RELEASE_CONFLICT] = "conflict",
                                        [RELEASE_ROLLING] = "rolling",
                                        [RELEASE_LARGE] = "large",
                                        [RELEASE_OUTAGE] = "outage"};
    return db_perform(db, "api.evals_release",
                      DB_ARGS(claim->namespace, claim->job_id, claim->lease, names[reason]), error);
}

bool claim_fail(const Claim *claim, Db *db, const char *cause, GError **error)
{
    g_autofree char *text = g_utf8_make_valid(cause, -1);
    return db_perform(db, "api.evals_fail",
                      DB_ARGS(claim->namespace, claim->job_id, claim->lease, text), error);
}

bool claim_give_up(const Claim *claim, Db *db, GError **error)
{
    return db_perform(db, "api.evals_give_up",
                      DB_ARGS(claim->namespace, claim->job_id, claim->lease), error);
}

#include "api/background/snapshots.h"

#include "base/clock.h"

#include <string.h>

enum {
    NODES_A_PAGE = 250,
    LEAST_ROWS_KEPT = 100, /* a job with fewer is as quickly read again */
    MOST_BYTES_KEPT = 64 << 20,
};
#define MOST_IDLE (5 * MINUTE)

typedef struct {
    char *namespace, *job_id;
    int64_t job_index;
    Roster *roster;
    int64_t index;   /* it has every write up to this one */
    int rows;        /* about how many a whole read would give */
    int64_t used_at; /* by clock_steady */
} KeptRoster;

struct Snapshots {
    char *epoch;
    Fleet *fleet;
    int64_t fleet_index;
    GQueue rosters; /* of KeptRoster, the last used first. They number nodes as the fleet does */
};

static void free_kept(void *data)
{
    KeptRoster *kept = data;
    roster_free(kept->roster);
    g_free(kept->namespace);
    g_free(kept->job_id);
    g_free(kept);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KeptRoster, free_kept)

Snapshots *snapshots_new(void)
{
    return g_new0(Snapshots, 1);
}

static void forget(Snapshots *snapshots)
{
    g_queue_clear_full(&snapshots->rosters, free_kept);
    g_clear_pointer(&snapshots->fleet, fleet_free);
    g_clear_pointer(&snapshots->epoch, g_free);
    snapshots->fleet_index = 0;
}

void snapshots_free(Snapshots *snapshots)
{
    forget(snapshots);
    g_free(snapshots);
}

void snapshots_trim(Snapshots *snapshots)
{
    size_t bytes = 0;
    for (GList *link = snapshots->rosters.head, *next = NULL; link; link = next) {
        KeptRoster *kept = link->data;
        next = link->next;
        if (kept->rows >= LEAST_ROWS_KEPT && clock_steady() - kept->used_at < MOST_IDLE &&
            bytes + roster_cost(kept->roster) <= MOST_BYTES_KEPT) {
            bytes += roster_cost(kept->roster);
        } else {
            g_queue_delete_link(&snapshots->rosters, link);
            free_kept(kept);
        }
    }
}

/* From PostgreSQL's text of an integer[]. */
static GArray *parse_ports(const char *text)
{
    GArray *ports = g_array_new(FALSE, FALSE, sizeof(int));
    for (char *rest = (char *)text; rest[0] != '}' && rest[1] != '}';)
        g_array_append_vals(ports, &(int){(int)strtol(rest + 1, &rest, 10)}, 1);
    return ports;
}

static void put_node(Fleet *fleet, const Rows *rows, int row)
{
    FleetNode *node = fleet_node(fleet, fleet_number(fleet, rows_text(rows, row, "id")));
    if (rows_text(rows, row, "description")) {
        g_autoptr(Json) record = js_parse(rows_text(rows, row, "description"));
        fleet_node_describe(node, record);
    }
    node->index = rows_int(rows, row, "node_index");
    node->is_ready = rows_bool(rows, row, "is_ready") && node->name;
    fleet_node_set_room(node, rows_int(rows, row, "free_cpu"),
                        rows_int(rows, row, "free_memory_mb"),
                        parse_ports(rows_text(rows, row, "ports")));
}

static bool read_fleet(Snapshots *snapshots, Db *db, int64_t index, GError **error)
{
    int64_t after_index = snapshots->fleet_index + 1;
    g_autofree char *after_id = g_strdup("");
    for (int count = NODES_A_PAGE; count == NODES_A_PAGE;) {
        g_autoptr(Rows) rows = db_call(db, "api.nodes_to_plan",
                                       DB_ARGS(DB_INT(snapshots->fleet_index), DB_INT(after_index),
                                               after_id, DB_INT(NODES_A_PAGE)),
                                       error);
        if (!rows)
            return false;
        count = rows_count(rows);
        for (int row = 0; row < count; row++)
            put_node(snapshots->fleet, rows, row);
        if (count > 0) {
            after_index = rows_int(rows, count - 1, "changed_index");
            g_free(after_id);
            after_id = g_strdup(rows_text(rows, count - 1, "id"));
        }
    }
    snapshots->fleet_index = index;
    return true;
}

static AllocEnd end_of(const char *client_status)
{
    static const char *const ends[] = {
        [ALLOC_COMPLETE] = "complete", [ALLOC_FAILED] = "failed", [ALLOC_LOST] = "lost"};
    for (AllocEnd end = ALLOC_COMPLETE; end <= ALLOC_LOST; end++)
        if (g_str_equal(client_status, ends[end]))
            return end;
    return ALLOC_UNFINISHED;
}

static int number_in(const char *name)
{
    const char *bracket = strrchr(name, '[');
    return bracket ? (int)CLAMP(g_ascii_strtoll(bracket + 1, NULL, 10), -1, INT_MAX) : 0;
}

static AllocDetails details_at(const Rows *rows, int row)
{
    GArray *ports = parse_ports(rows_text(rows, row, "ports"));
    AllocDetails details = {.create_index = rows_int(rows, row, "create_index"),
                            .job_copy = rows_int(rows, row, "job_copy"),
                            .standing = rows_int(rows, row, "standing"),
                            .finished_at = rows_int(rows, row, "finish_time"),
                            .cpu = rows_int(rows, row, "cpu"),
                            .memory_mb = rows_int(rows, row, "memory_mb"),
                            .port_count = (int)ports->len,
                            .followup_id = g_strdup(rows_text(rows, row, "followup_id")),
                            .tracker = g_strdup(rows_text(rows, row, "tracker"))};
    details.ports = (int *)(void *)g_array_free(ports, FALSE);
    g_strlcpy(details.id.text, rows_text(rows, row, "id"), sizeof details.id.text);
    return details;
}

static void put_alloc(Roster *roster, Fleet *fleet, const Rows *rows, int row)
{
    if (rows_bool(rows, row, "is_superseded")) {
        roster_remove(roster, rows_text(rows, row, "id"));
        return;
    }
    const Json *job = roster_job(roster);
    AllocDetails details = details_at(rows, row);
    roster_put(roster,
               (RosterAlloc){
                   .details = &details,
                   .node = fleet_number(fleet, rows_text(rows, row, "node_id")),
                   .number = number_in(rows_text(rows, row, "name_end")),
                   .group = roster_group(roster, rows_text(rows, row, "task_group")),
                   .end = end_of(rows_text(rows, row, "client_status")),
                   .is_wanted = rows_bool(rows, row, "is_wanted"),
                   .is_replaced = rows_bool(rows, row, "is_replaced"),
                   .is_healthy = rows_bool(rows, row, "is_healthy"),
                   .is_current = rows_int(rows, row, "job_version") == js_int(job, "Version"),
                   .predates_job = details.create_index < js_int(job, "JobModifyIndex"),
                   .is_to_migrate = rows_bool(rows, row, "is_to_migrate"),
                   .is_to_reschedule = rows_bool(rows, row, "is_to_reschedule"),
                   .is_forced = rows_bool(rows, row, "is_forced"),
               });
}

/* One at a time, since each may be large. */
static bool compare_old_versions(Roster *roster, Db *db, GError **error)
{
    for (int64_t copy = 0; (copy = roster_copy_to_compare(roster));) {
        g_autofree char *ids = db_format_array((const char *const[]){DB_INT(copy), NULL});
        g_autoptr(Rows) rows = db_call(db, "api.job_copies_get", DB_ARGS(ids), error);
        if (!rows)
            return false;
        g_autoptr(Json) job = rows_count(rows) ? js_parse(rows_text(rows, 0, "job")) : NULL;
        roster_compare(roster, copy, job);
    }
    return true;
}

static bool read_allocs(KeptRoster *kept, Fleet *fleet, Db *db, int64_t index, GError **error)
{
    const int64_t job_create_index = js_int(roster_job(kept->roster), "CreateIndex");
    g_autoptr(Rows) rows = db_call(db, "api.allocs_to_plan",
                                   DB_ARGS(kept->namespace, kept->job_id, DB_INT(job_create_index),
                                           DB_INT(kept->index), DB_INT(kept->rows)),
                                   error);
    if (!rows)
        return false;
    for (int row = 0; row < rows_count(rows); row++)
        put_alloc(kept->roster, fleet, rows, row);
    kept->rows = MAX(MAX(kept->rows, rows_count(rows)), (int)roster_allocs(kept->roster)->len);
    kept->index = index;
    return compare_old_versions(kept->roster, db, error);
}

/* Takes the job's roster out of the queue. NULL unless there is one that can be built on. */
static KeptRoster *take_kept(Snapshots *snapshots, const Claim *claim)
{
    for (GList *link = snapshots->rosters.head; link; link = link->next) {
        KeptRoster *kept = link->data;
        if (!g_str_equal(kept->job_id, claim->job_id) ||
            !g_str_equal(kept->namespace, claim->namespace))
            continue;
        g_queue_delete_link(&snapshots->rosters, link);

        /* No read tells that a finished allocation was collected. A plan that rests on one is
         * rejected, so a job whose plans keep being rejected starts afresh. */
        if (kept->job_index == claim->job_index && claim->conflicts < 2)
            return kept;
        free_kept(kept);
        break;
    }
    return NULL;
}

/* `*kept` stays NULL if the job has changed since the claim. */
static bool read_job(Db *db, const Claim *claim, KeptRoster **kept, GError **error)
{
    g_autoptr(Rows) row =
        db_call(db, "api.job_to_plan",
                DB_ARGS(claim->namespace, claim->job_id, DB_INT(claim->job_index)), error);
    if (row && rows_text(row, 0, "body")) {
        *kept = g_new(KeptRoster, 1);
        **kept = (KeptRoster){.namespace = g_strdup(claim->namespace),
                              .job_id = g_strdup(claim->job_id),
                              .job_index = claim->job_index,
                              .roster = roster_new(js_parse(rows_text(row, 0, "body")))};
    }
    return row != NULL;
}

bool snapshots_read(Snapshots *snapshots, Db *db, const Claim *claim, PlacementInput *input,
                    GError **error)
{
    if (g_strcmp0(snapshots->epoch, claim->epoch) != 0) {
        forget(snapshots);
        snapshots->epoch = g_strdup(claim->epoch);
        snapshots->fleet = fleet_new();
    }

    g_autoptr(KeptRoster) kept = take_kept(snapshots, claim);
    if (!kept && !read_job(db, claim, &kept, error))
        return false;
    if (!kept)
        return true;

    /* The fleet comes last, so that it shows the room of every allocation that has ended. */
    if (!read_allocs(kept, snapshots->fleet, db, claim->index, error) ||
        !read_fleet(snapshots, db, claim->index, error))
        return false;
    kept->used_at = clock_steady();
    input->roster = kept->roster;
    input->fleet = snapshots->fleet;
    g_queue_push_head(&snapshots->rosters, g_steal_pointer(&kept));
    return true;
}

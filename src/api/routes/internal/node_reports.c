/* What agents report of their allocations: docs/developing/node-protocol.md. The updates of several
 * calls share a step, and those of a large call take several. */
#include "api/body.h"
#include "api/routes/tables.h"
#include "base/id.h"
#include "db/step.h"
#include "model/node/node.h"
#include "model/schema/shapes.h"

#include <string.h>

enum { MAX_UPDATES = 500, EVENTS_KEPT = 10 };

/* The updates of one transaction. */
typedef struct {
    GString *text; /* a JSON array, still open */
    size_t updates, services;
} Step;

/* The updates of the calls that have been taken so far. */
typedef struct {
    GArray *steps;
    GStrvBuilder *nodes, *ids; /* of each update */
} Work;

static void clear_step(void *step)
{
    g_string_free(((Step *)step)->text, TRUE);
}

static void clear_work(Work *work)
{
    g_array_unref(work->steps);
    g_strv_builder_unref(work->nodes);
    g_strv_builder_unref(work->ids);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Work, clear_work)

static Step *last_step(const Work *work)
{
    return work->steps->len ? &g_array_index(work->steps, Step, work->steps->len - 1) : NULL;
}

static bool is_full(const Step *step)
{
    return MAX(step->updates, step->services) >= STEP_ROWS || step->text->len >= STEP_BYTES;
}

/* An allocation keeps each task's last events. The earlier ones still go into history. */
static void cut_events(Json *update)
{
    Json *states = js_member(update, "TaskStates");
    JS_EACH_MEMBER (states, task) {
        Json *events = js_member(task.value, "Events");
        if (js_length(events) <= EVENTS_KEPT)
            continue;
        if (!js_has(update, "AllStates"))
            js_set(update, "AllStates", js_copy(states));
        json_object_array_del_idx(events, 0, js_length(events) - EVENTS_KEPT);
    }
    if (!js_length(states))
        js_remove(update, "TaskStates");
}

static void add_update(Work *work, const char *node, Json *update)
{
    cut_events(update);
    js_set_string(update, "NodeID", node);
    g_strv_builder_add(work->nodes, node);
    g_strv_builder_add(work->ids, js_string(update, "ID"));

    if (!last_step(work) || is_full(last_step(work)))
        g_array_append_vals(work->steps, &(Step){g_string_new(NULL)}, 1);
    Step *step = last_step(work);
    g_string_append_c(step->text, step->updates++ ? ',' : '[');
    g_string_append(step->text, js_text(update));
    step->services += js_length(js_member(update, "Services"));
}

/* Adds all of the call's updates, or none. */
static bool add_call(Work *work, const Call *call, GError **error)
{
    Id node;
    g_autoptr(Json) body = id_parse(call->subject, &node, error)
                               ? body_parse(call, &updates_request_shape, error)
                               : NULL;
    if (!body)
        return false;
    const Json *updates = js_member(body, "Allocs");
    if (!js_length(updates) || js_length(updates) > MAX_UPDATES)
        return fail(error, ERR_INVALID, "must update 1 to %d allocations", MAX_UPDATES);

    g_autoptr(Json) by_id = json_object_new_object();
    JS_EACH_ITEM (updates, item) {
        if (!node_check_update(item.value, error))
            return fail_within(error, "Allocs[%zu]", item.position);
        js_set(by_id, js_string(item.value, "ID"), json_object_get(item.value));
    }
    JS_EACH_MEMBER (by_id, update)
        add_update(work, node.text, update.value);
    return true;
}

static char *format_list(GStrvBuilder *builder)
{
    g_auto(GStrv) items = g_strv_builder_end(builder);
    return db_format_array((const char *const *)items);
}

/* A single step refuses another node's allocation itself. */
static bool check_owners(const Work *work, Db *db, GError **error)
{
    if (work->steps->len < 2)
        return true;
    g_autofree char *nodes = format_list(work->nodes);
    g_autofree char *ids = format_list(work->ids);
    return db_perform(db, "api.nodes_check_report", DB_ARGS(nodes, ids), error);
}

/* A step that is stored before a later one fails does no harm when it is repeated. */
static bool store(const Work *work, Db *db, int64_t *index, GError **error)
{
    if (!check_owners(work, db, error))
        return false;
    for (guint i = 0; i < work->steps->len; i++) {
        GString *text = g_array_index(work->steps, Step, i).text;
        g_string_append_c(text, ']');
        g_autoptr(Rows) row = db_call(db, "api.nodes_report", DB_ARGS(text->str), error);
        if (!row)
            return false;
        *index = MAX(*index, rows_int(row, 0, "index"));
    }
    return true;
}

/* Two calls of one node may name the same allocation, and a step writes each only once. */
static bool repeats_a_node(Call *const *calls, size_t position)
{
    for (size_t i = 0; i < position; i++)
        if (!g_ascii_strcasecmp(calls[i]->subject, calls[position]->subject))
            return true;
    return false;
}

static size_t report(Call *const *calls, size_t count, GError **error)
{
    g_auto(Work) work = {g_array_new(FALSE, FALSE, sizeof(Step)), g_strv_builder_new(),
                         g_strv_builder_new()};
    g_array_set_clear_func(work.steps, clear_step);
    size_t taken = 0;
    for (; taken < count && !repeats_a_node(calls, taken); taken++) {
        if (work.steps->len > 1 || (last_step(&work) && is_full(last_step(&work))))
            break;
        add_call(&work, calls[taken], &calls[taken]->error);
    }

    int64_t index = 0;
    if (!store(&work, calls[0]->db, &index, error))
        return 0;
    g_autofree char *answer = g_strdup_printf("{\"Index\":%s}", DB_INT(index));
    for (size_t i = 0; i < taken; i++) {
        if (calls[i]->error)
            continue;
        reply_written_at(calls[i]->reply, index);
        reply_json(calls[i]->reply, answer);
    }
    return taken;
}

const Route node_report_routes[] = {
    {HTTP_WRITE, "/v1/internal/node/{id}/updates", .for_batch = report, .need = {NEED_NODE_ITSELF},
     .most_body = BODY_LARGE, .lane = LANE_BULK, .takes_turns = true},
    {0},
};

/* Setting the desired transitions of allocations. A scheduler does the rest. */
#include "api/auth/audit.h"
#include "base/id.h"
#include "base/text.h"
#include "db/step.h"
#include "model/schema/keys.h"
#include "model/schema/shapes.h"

/* Of allocations, and of evaluations, in one request. */
enum { MAX_RECORDS = 10000 };

static const Shape transitions_shape = {
    SHAPE_RECORD, .members = (const ShapeMember[]){
                      {"Allocs", &(const Shape){SHAPE_MAP, .item = &transition_shape}},
                      {"Evals", &(const Shape){SHAPE_LIST, .item = &eval_shape}},
                      {0}}};

/* Adds a record under its id in lower case, so that two spellings of one id are seen to clash. */
static bool add_once(Json *by_id, const char *text, Json *record, Id *id, GError **error)
{
    if (!id_parse(text, id, error))
        return false;
    if (js_has(by_id, id->text))
        return fail(error, ERR_INVALID, "%s is named twice", id->text);
    js_set(by_id, id->text, record ? json_object_get(record) : json_object_new_object());
    return true;
}

static bool check_members(const Json *transition, GError **error)
{
    JS_EACH_MEMBER (transition, member) {
        g_autofree char *excerpt = text_excerpt(member.name);
        if (!shape_member(&transition_shape, member.name))
            return fail(error, ERR_INVALID, "a transition has no member %s", excerpt);
    }
    return true;
}

static bool check_counts(const Json *body, GError **error)
{
    return MAX(js_length(js_member(body, "Allocs")), js_length(js_member(body, "Evals"))) <=
               MAX_RECORDS ||
           fail(error, ERR_INVALID, "Allocs and Evals each have a limit of %d entries",
                MAX_RECORDS);
}

static bool read_transitions(const Json *allocs, Json *by_id, GError **error)
{
    if (js_length(allocs) == 0)
        return fail(error, ERR_INVALID, "must update at least one allocation");

    JS_EACH_MEMBER (allocs, alloc) {
        Id id;
        if (!check_members(alloc.value, error) ||
            !add_once(by_id, alloc.name, alloc.value, &id, error)) {
            g_autofree char *excerpt = text_excerpt(alloc.name);
            return fail_within(error, "Allocs[%s]", excerpt);
        }
    }
    return true;
}

static bool read_eval(Json *eval, Json *by_id, GError **error)
{
    Id id;
    if (!add_once(by_id, js_string(eval, "ID"), eval, &id, error))
        return fail_within(error, "ID");
    if (!key_require(eval, "JobID", error) || !key_check_text(eval, "JobID", error))
        return false;

    static const char *const statuses[] = {"pending", "blocked",  "complete",
                                           "failed",  "canceled", NULL};
    if (!*js_string(eval, "Status"))
        js_set_string(eval, "Status", "pending");
    if (!g_strv_contains(statuses, js_string(eval, "Status")))
        return fail(error, ERR_INVALID,
                    "Status must be pending, blocked, complete, failed or canceled");

    if (!*js_string(eval, "Namespace"))
        js_set_string(eval, "Namespace", "default");
    js_set_string(eval, "ID", id.text);
    shape_omit_empty(&eval_shape, eval);
    return true;
}

/* The members of an object that no step has taken yet. */
typedef struct {
    JsCursor cursor;
    size_t left;
} Backlog;

static Json *take_step(Backlog *backlog)
{
    Json *step = json_object_new_object();
    for (size_t bytes = 0;
         js_length(step) < STEP_ROWS && bytes < STEP_BYTES && js_next_member(&backlog->cursor);
         backlog->left--) {
        js_set(step, backlog->cursor.name, json_object_get(backlog->cursor.value));
        bytes += js_cost(backlog->cursor.value);
    }
    return step;
}

/* The evaluations go last, so that the scheduler sees every transition when it answers them.
 * `index` gets that of the last step. */
static bool write_in_steps(Call *call, Json *transitions, Json *evals, int64_t *index,
                           GError **error)
{
    g_autofree char *entry = audit_text(call);
    Backlog allocs_to_do = {js_cursor(transitions), js_length(transitions)};
    Backlog evals_to_do = {js_cursor(evals), js_length(evals)};
    for (bool is_first = true; allocs_to_do.left || evals_to_do.left; is_first = false) {
        g_autoptr(Json) some_allocs = take_step(&allocs_to_do);
        g_autoptr(Json) some_evals =
            allocs_to_do.left ? json_object_new_object() : take_step(&evals_to_do);
        if (is_first && (allocs_to_do.left || evals_to_do.left) &&
            !db_perform(call->db, "api.transitions_check",
                        DB_ARGS(js_text(transitions), js_text(evals)), error))
            return false;

        g_autoptr(Rows) row = db_call(
            call->db, "api.transitions_step",
            DB_ARGS(js_text(some_allocs), js_text(some_evals), entry, DB_BOOL(is_first)), error);
        if (!row)
            return false;
        *index = rows_int(row, 0, "index");
    }
    return true;
}

static bool set_transitions(Call *call, GError **error)
{
    g_autoptr(Json) body = request_json(call->request, error);
    g_autoptr(Json) transitions = json_object_new_object();
    g_autoptr(Json) evals = json_object_new_object();
    if (!body || !shape_check(&transitions_shape, body, error) || !check_counts(body, error) ||
        !read_transitions(js_member(body, "Allocs"), transitions, error))
        return false;
    JS_EACH_ITEM (js_member(body, "Evals"), eval)
        if (!read_eval(eval.value, evals, error))
            return fail_within(error, "Evals[%zu]", eval.position);

    int64_t index = 0;
    if (!write_in_steps(call, transitions, evals, &index, error))
        return false;

    g_autofree char *answer = g_strdup_printf("{\"Index\":%" G_GINT64_FORMAT "}", index);
    reply_written_at(call->reply, index);
    reply_json(call->reply, answer);
    return true;
}

const Route transition_routes[] = {
    {HTTP_WRITE,
     "/v1/allocations/desired-transition",
     set_transitions,
     {NEED_MANAGEMENT},
     .most_body = BODY_LARGE,
     .lane = LANE_BULK,
     .action = "stop",
     .audited = true},
    {0},
};

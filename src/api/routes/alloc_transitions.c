/* Setting the desired transitions of allocations. A scheduler does the rest. */
#include "api/auth/audit.h"
#include "base/id.h"
#include "base/text.h"
#include "model/schema/keys.h"
#include "model/schema/shapes.h"

/* Of allocations, and of evaluations, in one request: it holds up every other write. */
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

    g_autofree char *entry = audit_text(call);
    g_autoptr(Rows) row = db_call(call->db, "api.allocs_transition",
                                  DB_ARGS(js_text(transitions), js_text(evals), entry), error);
    if (!row)
        return false;

    g_autofree char *answer = g_strdup_printf("{\"Index\":%s}", rows_text(row, 0, "index"));
    reply_written_at(call->reply, rows_int(row, 0, "index"));
    reply_json(call->reply, answer);
    return true;
}

const Route transition_routes[] = {
    {HTTP_WRITE,
     "/v1/allocations/desired-transition",
     set_transitions,
     {NEED_MANAGEMENT},
     .most_body = BODY_LARGE,
     .action = "stop",
     .audited = true},
    {0},
};

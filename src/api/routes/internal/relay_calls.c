/* What agents ask about relayed requests and migrations: docs/developing/node-protocol.md. */
#include "api/auth/audit.h"
#include "api/auth/authorize.h"
#include "api/body.h"
#include "api/proxy/to_agent.h"
#include "api/routes/tables.h"
#include "base/id.h"
#include "model/identity/node_grant.h"
#include "model/schema/shapes.h"

static const Route *route_of(const Json *ticket)
{
    const Route *route = client_routes;
    while (route[1].pattern && !g_str_equal(route->action, js_string(ticket, "Action")))
        route++;
    return route;
}

/* Puts the ticket's request to the gate again. `detail` is given for a first frame's token. */
static bool judge(const Call *call, const Json *ticket, const char *detail, GError **error)
{
    const Route *route = route_of(ticket);
    Request request = {.token =
                           *js_string(ticket, "Token") ? (char *)js_string(ticket, "Token") : NULL,
                       .query = (char *[]){NULL}};
    g_autoptr(Reply) unsent = reply_new();
    Call again = {.options = call->options,
                  .request = &request,
                  .policy = &(RequestPolicy){.route = route},
                  .subject = js_string(ticket, "AllocID"),
                  .db = call->db,
                  .reply = unsent};

    g_autoptr(GError) failure = NULL;
    const bool admitted = authorize(&again, &route->need, &failure) &&
                          (again.namespace || fail(&failure, ERR_DENIED, "Permission denied"));
    const bool is_decided = admitted || error_status(failure) == ERR_DENIED;
    audit_note(&again, "Detail", detail);
    const bool recorded =
        !detail || !is_decided ||
        db_perform(call->db, "api.audit_decide",
                   DB_ARGS(DB_INT(js_int(ticket, "Audit")), audit_entry(&again), DB_BOOL(admitted),
                           admitted ? "forwarded" : "403 Permission denied"),
                   error);
    if (recorded && !admitted)
        fail(error, error_status(failure), "%s%s", is_decided && !again.caller ? "rpc error: " : "",
             failure->message);
    authorize_release(&again);
    return recorded && admitted;
}

static bool recheck(Call *call, GError **error)
{
    g_autoptr(Json) body = body_parse(call, &ticket_request_shape, error);
    g_autoptr(Json) ticket = body ? ticket_open(call, js_string(body, "Ticket"), error) : NULL;
    if (!ticket)
        return false;
    const bool is_first_frame = js_bool(ticket, "AwaitsToken");
    if (is_first_frame) {
        js_set_string(ticket, "Token", js_string(body, "Token"));
        js_remove(ticket, "AwaitsToken");
    }
    g_autofree char *sealed = NULL;
    if (!judge(call, ticket, is_first_frame ? js_string(body, "Detail") : NULL, error) ||
        !(sealed = ticket_seal(call, ticket, error)))
        return false;

    g_autoptr(Json) answer = json_object_new_object();
    js_set_string(answer, "Ticket", sealed);
    reply_json(call->reply, js_text(answer));
    return true;
}

static bool take_outcome(Call *call, GError **error)
{
    g_autoptr(Json) body = body_parse(call, &ticket_request_shape, error);
    g_autoptr(Json) ticket = body ? ticket_open(call, js_string(body, "Ticket"), error) : NULL;
    reply_json(call->reply, "{}");
    return ticket &&
           db_perform(call->db, "api.audit_conclude",
                      DB_ARGS(DB_INT(js_int(ticket, "Audit")), js_string(body, "Outcome")), error);
}

static bool get_predecessor(Call *call, GError **error)
{
    Id own;
    if (!id_parse(request_text(call->request, "alloc", ""), &own, error))
        return fail_within(error, "alloc lookup failed");
    g_autoptr(Rows) row =
        db_call(call->db, "api.node_predecessor",
                DB_ARGS(call->subject, own.text, DB_INT(call->options->heartbeat_ttl)), error);
    if (!row)
        return false;
    const char *id = rows_text(row, 0, "id");
    if (!id)
        return fail(error, ERR_NOT_FOUND, "there is no previous allocation with data to give");

    reply_watch(call->reply, TOPIC_ALLOC, id);
    reply_read_at(call->reply, rows_int(row, 0, "index"));
    g_autoptr(Json) answer = json_object_new_object();
    if (rows_bool(row, 0, "is_due"))
        js_set_string(answer, "AllocID", id);
    if (rows_bool(row, 0, "is_due") && !rows_bool(row, 0, "is_local")) {
        g_auto(Target) target = {0};
        g_autoptr(GError) failure = NULL;
        if (!target_find(call, id, NULL, &target, &failure))
            return fail(error, ERR_UNAVAILABLE, "%s", failure->message);
        g_autoptr(Secret) token = migrate_token(id, target.secret);
        js_set_string(answer, "MigrateToken", token);
    }
    reply_json(call->reply, js_text(answer));
    return true;
}

const Route relay_call_routes[] = {
    {HTTP_WRITE,
     "/v1/internal/node/{id}/recheck",
     recheck,
     {NEED_NODE_ITSELF},
     .most_body = BODY_MEDIUM,
     .unordered = true},
    {HTTP_WRITE,
     "/v1/internal/node/{id}/outcome",
     take_outcome,
     {NEED_NODE_ITSELF},
     .most_body = BODY_MEDIUM,
     .unordered = true},
    {HTTP_GET, "/v1/internal/node/{id}/predecessor", get_predecessor, {NEED_NODE_ITSELF}},
    {0},
};

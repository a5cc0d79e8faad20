/* What agents ask about relayed requests and migrations: docs/developing/node-protocol.md. */
#include "api/auth/audit.h"
#include "api/auth/authorize.h"
#include "api/body.h"
#include "api/proxy/ticket.h"
#include "api/proxy/to_agent.h"
#include "api/routes/tables.h"
#include "base/id.h"
#include "model/identity/node_grant.h"
#include "model/schema/shapes.h"

static const Route *route_of(const RelayTicket *ticket)
{
    const Route *route = client_routes;
    while (route[1].pattern && !g_str_equal(route->action, ticket->action))
        route++;
    return route;
}

/* Authorises the ticket's request again. `detail` is given when the token came in an exec's first
 * frame, and then the decision is written to the audit row. `is_unknown` is set for a token that is
 * denied because it is not known. */
static bool reauthorize(const Call *call, const RelayTicket *ticket, const char *detail,
                        bool *is_unknown, GError **error)
{
    const Route *route = route_of(ticket);
    Request request = {.token = ticket->token && *ticket->token ? (char *)ticket->token : NULL,
                       .query = (char *[]){NULL}};
    g_autoptr(Reply) unsent = reply_new();
    Call again = {.options = call->options,
                  .request = &request,
                  .policy = &(RequestPolicy){.route = route},
                  .subject = ticket->alloc_id,
                  .db = call->db,
                  .reply = unsent};

    g_autoptr(GError) failure = NULL;
    const bool admitted = authorize(&again, &failure) && authorize_confirm(&again, &failure) &&
                          (again.namespace || fail(&failure, ERR_DENIED, "Permission denied"));
    const bool is_decided = admitted || error_status(failure) == ERR_DENIED;
    audit_note(&again.audit.detail, detail);
    g_autofree char *entry = audit_text(&again);
    const bool recorded = !detail || !is_decided ||
                          db_perform(call->db, "api.audit_decide",
                                     DB_ARGS(DB_INT(ticket->audit_row), entry, DB_BOOL(admitted),
                                             admitted ? "forwarded" : "403 Permission denied"),
                                     error);
    *is_unknown = recorded && !admitted && is_decided && !again.caller;
    if (recorded && !admitted)
        fail(error, error_status(failure), "%s%s", *is_unknown ? "rpc error: " : "",
             failure->message);
    authorize_release(&again);
    return recorded && admitted;
}

/* Sends the 403 with a header, from which the agent chooses an exec's close code. */
static bool deny_unknown_token(Call *call, GError **error)
{
    reply_fail(call->reply, ERR_DENIED, (*error)->message);
    reply_header(call->reply, "X-Unknown-Token", "true");
    g_clear_error(error);
    return true;
}

static bool recheck(Call *call, GError **error)
{
    g_autoptr(Json) body = body_parse(call, &ticket_request_shape, error);
    g_autoptr(RelayTicket) ticket =
        body ? ticket_open(js_string(body, "Ticket"), call->options->key, call->subject, error)
             : NULL;
    if (!ticket)
        return false;
    RelayTicket renewed = *ticket;
    renewed.awaits_token = false;
    if (ticket->awaits_token)
        renewed.token = js_string(body, "Token");
    bool is_unknown = false;
    if (!reauthorize(call, &renewed, ticket->awaits_token ? js_string(body, "Detail") : NULL,
                     &is_unknown, error))
        return is_unknown && deny_unknown_token(call, error);
    g_autofree char *sealed = ticket_seal(&renewed, call->options->key, error);
    if (!sealed)
        return false;

    g_autoptr(Json) answer = json_object_new_object();
    js_set_string(answer, "Ticket", sealed);
    reply_json(call->reply, js_text(answer));
    return true;
}

static bool take_outcome(Call *call, GError **error)
{
    g_autoptr(Json) body = body_parse(call, &ticket_request_shape, error);
    g_autoptr(RelayTicket) ticket =
        body ? ticket_open(js_string(body, "Ticket"), call->options->key, call->subject, error)
             : NULL;
    reply_json(call->reply, "{}");
    return ticket &&
           db_perform(call->db, "api.audit_conclude",
                      DB_ARGS(DB_INT(ticket->audit_row), js_string(body, "Outcome")), error);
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
     .lane = LANE_QUICK},
    {HTTP_WRITE,
     "/v1/internal/node/{id}/outcome",
     take_outcome,
     {NEED_NODE_ITSELF},
     .most_body = BODY_MEDIUM,
     .lane = LANE_QUICK},
    {HTTP_GET,
     "/v1/internal/node/{id}/predecessor",
     get_predecessor,
     {NEED_NODE_ITSELF},
     .unshared = FOR_ONE_NODE},
    {0},
};

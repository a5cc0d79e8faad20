#include "api/proxy/to_agent.h"

#include "api/auth/audit.h"
#include "base/text.h"
#include "model/identity/node_grant.h"

#include <string.h>

/* With its ticket in it, a grant must fit nginx's buffer for a reply's head. */
enum { MAX_TOKEN = 4096 };

void target_clear(Target *target)
{
    g_free(target->id);
    g_free(target->address);
    secret_free(target->secret);
}

bool target_find(const Call *call, const char *alloc_id, const char *node_id, Target *target,
                 GError **error)
{
    g_autoptr(Rows) row = db_call(call->db, "api.relay_target", DB_ARGS(alloc_id, node_id), error);
    if (!row)
        return false;
    target->id = g_strdup(rows_text(row, 0, "node_id"));
    target->address = g_strdup(rows_text(row, 0, "address"));
    if (!target->id && alloc_id)
        return fail(error, ERR_NOT_FOUND, "Unknown allocation \"%s\"", alloc_id);
    if (!target->id)
        return fail(error, ERR_INVALID, "No local Node and node_id not provided");
    if (!target->address)
        return fail(error, ERR_NOT_FOUND, "Unknown node %s", target->id);
    if (!rows_bool(row, 0, "ready") || !*target->address)
        return fail(error, ERR_NOT_FOUND, "No path to node %s: it is down", target->id);

    g_autofree char *place = g_strconcat("node/", target->id, NULL);
    target->secret =
        shared_key_open(call->options->key, place, rows_text(row, 0, "sealed_secret"), error);
    return target->secret != NULL;
}

char *ticket_seal(const Call *call, Json *ticket, GError **error)
{
    return shared_key_seal(call->options->key, "ticket", js_text(ticket), error);
}

Json *ticket_open(const Call *call, const char *sealed, GError **error)
{
    g_autoptr(Secret) text = shared_key_open(call->options->key, "ticket", sealed, NULL);
    g_autoptr(Json) ticket = text ? js_parse(text) : NULL;
    if (ticket && !g_ascii_strcasecmp(js_string(ticket, "NodeID"), call->subject))
        return g_steal_pointer(&ticket);
    fail(error, ERR_DENIED, "Permission denied");
    return NULL;
}

static bool write_audit_row(Call *call, const Json *terms, Json *ticket, GError **error)
{
    const Json *refusal = js_member(terms, "Refusal");
    const bool awaits = js_bool(terms, "AwaitsToken");
    const int64_t id = audit_write(call, !refusal && !awaits,
                                   refusal  ? js_string(refusal, "Outcome")
                                   : awaits ? "awaiting its token"
                                            : "forwarded",
                                   error);
    js_set_int(ticket, "Audit", id);
    return id != 0;
}

/* Without heartbeats in it, nginx cannot tell a quiet log from a frozen agent. */
static bool may_be_silent(const Request *request)
{
    bool plain = false, follow = false;
    return request_bool(request, "plain", &plain, NULL) &&
           request_bool(request, "follow", &follow, NULL) && plain && follow;
}

bool relay(Call *call, const Target *target, Json *terms, GError **error)
{
    const Route *route = call->policy->route;
    const char *token = call->request->token;
    g_autofree char *alloc_id = g_ascii_strdown(call->subject ? call->subject : "", -1);
    g_autoptr(Json) ticket = json_object_new_object();
    js_set_string(ticket, "Action", route->action);
    js_set_string(ticket, "AllocID", alloc_id);
    js_set_string(ticket, "NodeID", target->id);
    if (js_bool(terms, "AwaitsToken"))
        js_set_bool(ticket, "AwaitsToken", true);
    else if (token && strlen(token) <= MAX_TOKEN && !js_has(terms, "Refusal"))
        js_set_string(ticket, "Token", token);

    audit_note(call, "NodeID", target->id);
    if (route->audited && !write_audit_row(call, terms, ticket, error))
        return false;
    g_autofree char *sealed = ticket_seal(call, ticket, error);
    if (!sealed)
        return false;

    js_set_string(terms, "Action", route->action);
    js_set_string(terms, "AllocID", alloc_id);
    js_set_string(terms, "Ticket", sealed);
    js_set_bool(terms, "Audited", route->audited);
    g_autofree char *grant = grant_sign(terms, call->request->uri, target->secret, clock_now());
    reply_header(call->reply, "X-Accel-Redirect",
                 may_be_silent(call->request) ? "@quiet_node" : "@node");
    reply_header(call->reply, "X-Node-Address", target->address);
    reply_header(call->reply, "X-Node-Grant", grant);
    return true;
}

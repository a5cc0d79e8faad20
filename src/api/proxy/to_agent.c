#include "api/proxy/to_agent.h"

#include "api/auth/audit.h"
#include "api/proxy/ticket.h"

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

static int64_t write_audit_row(Call *call, const Grant *grant, GError **error)
{
    if (grant->refusal.code)
        return audit_write(call, false, "403 Permission denied", error);
    if (grant->awaits_token)
        return audit_write(call, false, "awaiting its token", error);
    return audit_write(call, true, "forwarded", error);
}

/* A plain log stream has no heartbeats, so nginx must not take its silence for a frozen agent. */
static bool may_be_silent(const Request *request)
{
    bool plain = false, follow = false;
    return request_bool(request, "plain", &plain, NULL) &&
           request_bool(request, "follow", &follow, NULL) && plain && follow;
}

bool relay(Call *call, const Target *target, const Grant *particulars, GError **error)
{
    const Route *route = call_route(call);
    const char *token = call->request->token;
    g_autofree char *alloc_id = g_ascii_strdown(call->subject ? call->subject : "", -1);
    RelayTicket ticket = {route->action, alloc_id, target->id,
                          .awaits_token = particulars->awaits_token};
    if (token && strlen(token) <= MAX_TOKEN && !particulars->awaits_token &&
        !particulars->refusal.code)
        ticket.token = token;

    audit_note(&call->audit.node_id, target->id);
    if (route->audited && !(ticket.audit_row = write_audit_row(call, particulars, error)))
        return false;
    g_autofree char *sealed = ticket_seal(&ticket, call->options->key, error);
    if (!sealed)
        return false;

    Grant grant = *particulars;
    grant.action = route->action;
    grant.alloc_id = alloc_id;
    grant.ticket = sealed;
    grant.is_audited = route->audited;
    g_autofree char *header = grant_sign(&grant, call->request->uri, target->secret, clock_now());
    reply_header(call->reply, "X-Accel-Redirect",
                 may_be_silent(call->request) ? "@quiet_node" : "@node");
    reply_header(call->reply, "X-Node-Address", target->address);
    reply_header(call->reply, "X-Node-Grant", header);
    return true;
}

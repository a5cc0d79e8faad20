#include "api/proxy/to_nomad.h"

#include "api/auth/audit.h"
#include "api/auth/nomad_tokens.h"
#include "api/route.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

#include <inttypes.h>
#include <string.h>

static bool is_set(const Request *request, const char *name)
{
    bool value = false;
    return text_to_bool(request_text(request, name, ""), &value) && value;
}

/* nginx limits the connections of each kind apart: see nginx/nomad-limits.conf. */
static const char *traffic_of(const Request *request, const RequestPolicy *policy)
{
    if (request->wants_websocket || is_set(request, "follow") ||
        g_str_equal(request->path, "/v1/event/stream") ||
        g_str_has_prefix(request->path, "/v1/client/fs/stream/") ||
        g_str_has_prefix(request->path, "/v1/agent/monitor"))
        return "stream";
    return policy->index || !g_str_equal(request_text(request, "index", "0"), "0") ? "watch"
                                                                                   : "call";
}

/* The host as the mirror's own client names it: for TLS, and with the port for `Host`. */
static void name_host(Reply *reply, const ApiOptions *options, const Request *request)
{
    g_autofree char *address = mirror_state_address(options->mirror);
    g_autofree char *region = mirror_state_region(options->mirror);
    g_autoptr(GUri) uri = g_uri_parse(address ? address : "", G_URI_FLAGS_ENCODED, NULL);
    if (!uri)
        return;
    const char *host =
        options->nomad_tls.server_name ? options->nomad_tls.server_name : g_uri_get_host(uri);
    g_autofree char *origin = g_uri_join(G_URI_FLAGS_ENCODED, g_uri_get_scheme(uri), NULL, host,
                                         g_uri_get_port(uri), "", NULL, NULL);
    reply_header(reply, "X-Forward-Host", strstr(origin, "://") + strlen("://"));

    /* nginx verifies names only, and Nomad's certificates have this one. */
    g_autofree char *usual = g_strdup_printf("server.%s.nomad", region ? region : options->region);
    reply_header(reply, "X-Forward-Name", g_hostname_is_ip_address(host) ? usual : host);

    /* Nomad opens a WebSocket only for a page whose origin is the host that it was asked as. */
    if (request->origin && request->wants_websocket && request_is_same_origin(request))
        reply_header(reply, "X-Forward-Origin", origin);
}

static bool hand_over(Reply *reply, const ApiOptions *options, const Request *request,
                      const RequestPolicy *policy, GError **error)
{
    g_autofree char *nomad = mirror_state_numeric_address(options->mirror);
    if (!nomad)
        return fail(error, ERR_UNAVAILABLE, "Nomad's host name cannot be resolved");
    reply->is_handed_over = true;
    reply_header(reply, "X-Accel-Redirect", "@nomad");
    reply_header(reply, "X-Forward-To", nomad);
    reply_header(reply, "X-Forward-Traffic", traffic_of(request, policy));
    reply_header(reply, "X-Forward-Route", policy->name && *policy->name ? policy->name : "other");
    name_host(reply, options, request);
    return true;
}

/* The row says who asked. `allocd errorlog` adds Nomad's answer, when nginx tells of it. */
static bool audit_forwarding(Call *call, GError **error)
{
    const Request *request = call->request;
    const bool hides_token = request->wants_websocket && is_set(request, "ws_handshake");
    g_autoptr(Json) caller =
        request->token && !hides_token ? nomad_token_identify(call, NULL) : NULL;
    audit_note(&call->audit.accessor_id, caller ? js_string(caller, "AccessorID") : NULL);
    audit_note(&call->audit.caller, caller ? js_string(caller, "Name") : NULL);
    audit_note(&call->audit.task, request_param(request, "task"));
    audit_note(&call->audit.detail, request_param(request, "command"));
    const int64_t row = audit_write_unknown(
        call,
        hides_token ? "forwarded to Nomad; its answer and the caller are unknown, since both pass "
                      "inside the WebSocket"
                    : "forwarded to Nomad; its answer is unknown",
        error);
    if (row)
        reply_header(call->reply, "X-Forward-Audit", DB_INT(row));
    return row != 0;
}

bool to_nomad_refuse_own_token(GError **error)
{
    return fail(
        error, ERR_DENIED,
        "Permission denied: only Nomad can answer this, so it needs a Nomad token, and this "
        "one is allocd's own");
}

bool to_nomad_forward(Call *call, GError **error)
{
    bool own = false;
    return token_is_own(call, &own, error) && (!own || to_nomad_refuse_own_token(error)) &&
           (!call_route(call)->audited || audit_forwarding(call, error)) &&
           hand_over(call->reply, call->options, call->request, call->policy, error);
}

Reply *to_nomad_at_once(const void *data, const Request *request, const RequestPolicy *policy,
                        Handover handover)
{
    const ApiOptions *options = data;
    const bool is_audited = ((const Route *)policy->route)->audited;
    const TokenIssuer issuer =
        request->token ? mirror_state_issuer(options->mirror, request->token) : ISSUER_NOMAD;
    if (issuer == ISSUER_ALLOCD || (is_audited && !handover.is_last_resort) ||
        (issuer == ISSUER_UNKNOWN && !(handover.is_last_resort && handover.is_database_down)))
        return NULL;

    g_autoptr(Reply) reply = reply_new();
    if (!hand_over(reply, options, request, policy, NULL))
        return NULL;
    if (is_audited)
        log_error("an audit row is lost", "path", request->path, "source", request->source, "cause",
                  "the request went to Nomad while the database did not answer");
    g_autofree char *wait =
        g_strdup_printf("wait=%" PRId64 "ms&", handover.wait_left / MILLISECOND + 1);
    if (handover.wait_left)
        reply_header(reply, "X-Forward-Wait", wait);
    reply_finish(reply, request);
    return g_steal_pointer(&reply);
}

#include "api/proxy/to_nomad.h"

#include "api/auth/audit.h"
#include "api/auth/nomad_tokens.h"
#include "api/route.h"

#include <netdb.h>

/* Nomad's address with its host name resolved, since nginx would need a resolver for a name. */
static char *numeric_address(const Call *call, GError **error)
{
    g_autofree char *nomad = mirror_state_address(call->options->mirror);
    g_autoptr(GUri) uri = g_uri_parse(nomad, G_URI_FLAGS_ENCODED, NULL);
    struct addrinfo *found = NULL;
    char host[NI_MAXHOST] = "";
    if (!uri ||
        getaddrinfo(g_uri_get_host(uri), NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                    &found) ||
        !found) {
        fail(error, ERR_UNAVAILABLE, "Nomad's host name cannot be resolved");
        return NULL;
    }
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *each = found; each && chosen->ai_family != AF_INET;
         each = each->ai_next)
        chosen = each->ai_family == AF_INET ? each : chosen;
    getnameinfo(chosen->ai_addr, chosen->ai_addrlen, host, sizeof host, NULL, 0, NI_NUMERICHOST);
    freeaddrinfo(found);
    return g_uri_join(G_URI_FLAGS_ENCODED, g_uri_get_scheme(uri), NULL, host, g_uri_get_port(uri),
                      "", NULL, NULL);
}

/* The audit row says only who asked, since Nomad decides whether the request is allowed. */
static bool audit_forwarding(Call *call, GError **error)
{
    g_autoptr(Json) caller = call->request->token ? nomad_token_identify(call, NULL) : NULL;
    audit_note(&call->audit.accessor_id, caller ? js_string(caller, "AccessorID") : NULL);
    audit_note(&call->audit.caller, caller ? js_string(caller, "Name") : NULL);
    audit_note(&call->audit.task, request_param(call->request, "task"));
    audit_note(&call->audit.detail, request_param(call->request, "command"));
    return audit_write(call, caller != NULL, "forwarded to Nomad", error);
}

bool to_nomad_forward(Call *call, GError **error)
{
    bool own = false;
    if (!token_is_own(call, &own, error))
        return false;
    if (own)
        return fail(error, ERR_DENIED, "Permission denied");
    g_autofree char *nomad = numeric_address(call, error);
    if (!nomad || (call_route(call)->audited && !audit_forwarding(call, error)))
        return false;
    reply_header(call->reply, "X-Accel-Redirect", "@nomad");
    reply_header(call->reply, "X-Node-Address", nomad);
    return true;
}

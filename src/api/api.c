#include "api/api.h"

#include "api/audit.h"
#include "api/gate.h"
#include "api/upstream.h"
#include "base/text.h"
#include "http/uri.h"
#include "model/token_signing.h"

#include <string.h>

/* nginx gives a reply's head one buffer. */
enum { MAX_LOCATION = 2048 };

const Route *const route_tables[] = {
    alloc_list_routes, alloc_routes,     transition_routes,
    eval_routes,       job_routes,       job_change_routes,
    node_routes,       node_call_routes, history_routes,
    monitoring_routes, keyring_routes,   signing_routes,
    variable_routes,   client_routes,    relay_call_routes,
    service_routes,    system_routes,    token_routes,
    policy_routes,     namespace_routes, NULL,
};

/* Where Nomad sends a client whose path is nearly right, or NULL. */
static char *better_uri(const Request *request)
{
    if (g_str_equal(request->path, "/v1/allocation") ||
        g_str_equal(request->path, "/v1/acl/policy"))
        return g_strconcat(request->path, "/", strchr(request->uri, '?'), NULL);
    return uri_without_doubled_slashes(request->uri);
}

static bool redirect(Call *call, GError **error)
{
    g_autofree char *location = better_uri(call->request);
    if (!g_str_has_prefix(location, "/v1/") || strlen(location) > MAX_LOCATION)
        return fail(error, ERR_NOT_FOUND, "%s", "");
    reply_redirect(call->reply, location);
    return true;
}

static bool allow_origin(Call *call, G_GNUC_UNUSED GError **error)
{
    call->reply->status = 204;
    reply_header(call->reply, "Access-Control-Allow-Methods", "GET");
    reply_header(call->reply, "Access-Control-Allow-Headers", "X-Nomad-Token, Authorization");
    return true;
}

/* How much of a path the pattern spells out. */
static size_t precision(const char *pattern)
{
    return strchr(pattern, '{') ? strcspn(pattern, "{") + strlen(strchr(pattern, '}')) : SIZE_MAX;
}

static const Route *find_route(const Request *request, GError **error)
{
    const Route *found = NULL;
    size_t matched = 0;
    for (const Route *const *table = route_tables; *table; table++) {
        for (const Route *route = *table; route->pattern; route++) {
            if (!uri_match(request->path, route->pattern, NULL) ||
                precision(route->pattern) < matched)
                continue;
            if (precision(route->pattern) > matched)
                found = NULL;
            matched = precision(route->pattern);
            if (route->methods & request->method)
                found = route;
        }
    }
    if (found)
        return found;
    if (matched)
        fail(error, ERR_METHOD, "Invalid method");
    else
        fail(error, ERR_NOT_FOUND, "%s",
             g_str_has_prefix(request->path, "/v1/allocation/") ||
                     g_str_has_prefix(request->path, "/v1/client/allocation/")
                 ? "resource not found"
                 : "");
    return NULL;
}

static bool check_region(const ApiOptions *options, const Request *request, GError **error)
{
    const char *region = request_text(request, "region", options->region);
    if (g_str_equal(region, options->region))
        return true;
    g_autofree char *excerpt = text_excerpt(region);
    return fail(error, ERR_INVALID, "No path to region %s", excerpt);
}

/* Only Nomad can check its workloads' identities, or reach its other regions. */
static bool is_nomads(const ApiOptions *options, const Route *route, const Request *request)
{
    return upstream_is_set() &&
           (!route || route->in_mirror == MIRROR_FORWARDS ||
            (route->is_held && !route->is_held(request)) || token_is_jwt(request->token) ||
            !check_region(options, request, NULL));
}

int64_t api_lag(void)
{
    return upstream_lag();
}

bool api_plan(const void *options, const Request *request, Plan *plan, GError **error)
{
    static const Route redirection = {.pattern = "", .handler = redirect, .need = {NEED_NOTHING}};
    static const Route unknown = {.pattern = ""};
    static const Route preflight = {.pattern = "", .handler = allow_origin, .need = {NEED_NOTHING}};
    g_autofree char *elsewhere = better_uri(request);
    if (elsewhere) {
        plan->route = &redirection;
        return true;
    }

    if (request->method == HTTP_OPTIONS && !upstream_is_set() &&
        g_str_has_prefix(request->path, "/v1/client/")) {
        plan->route = &preflight;
        return true;
    }
    g_autoptr(GError) unrouted = NULL;
    const Route *route = plan->route = find_route(request, &unrouted);
    plan->name = route ? route->pattern : NULL;
    if (is_nomads(options, route, request)) {
        plan->route = route ? route : &unknown;
        plan->lane = LANE_SLOW;
        plan->is_forwarded = true;
        return true;
    }
    if (!route)
        return fail(error, error_status(unrouted), "%s", unrouted->message);
    plan->may_be_kept = route->cached;
    plan->shares_transaction = route->shares_transaction;
    if ((request->method != HTTP_GET && !route->waits) || route->unordered)
        plan->lane = route->unordered ? LANE_QUICK : LANE_WRITE;
    else if (!plan_read(plan, request, error))
        return false;
    return check_region(options, request, error);
}

static bool serve(Call *call, const Route *route, GError **error)
{
    bool is_ours = !call->plan->is_forwarded;
    if (is_ours && route->in_mirror == MIRROR_ANSWERS_OWN_TOKENS && upstream_is_set() &&
        !upstream_is_own_token(call, &is_ours, error))
        return false;
    if (!is_ours)
        return upstream_forward(call, error);

    call->reply->may_be_kept = route->cached;
    if (gate_admit(call, &route->need, error))
        return route->handler(call, error);
    return error_status(*error) == ERR_DENIED && route->on_refusal &&
           route->on_refusal(call, error);
}

bool api_run(const void *options, const Request *request, const Plan *plan, Db *db, Reply *reply,
             GError **error)
{
    const Route *route = plan->route;
    g_autofree char *subject = NULL;
    uri_match(request->path, route->pattern, &subject);

    Call call = {.options = options,
                 .request = request,
                 .plan = plan,
                 .subject = subject,
                 .db = db,
                 .reply = reply};
    g_autoptr(GError) failure = NULL;
    const bool done = serve(&call, route, &failure);
    if (!done) {
        audit_failure(&call, failure);
        g_propagate_error(error, g_steal_pointer(&failure));
    }
    gate_release(&call);
    return done;
}

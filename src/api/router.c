#include "api/router.h"

#include "api/auth/audit.h"
#include "api/auth/authorize.h"
#include "api/auth/nomad_tokens.h"
#include "api/batch.h"
#include "api/proxy/to_nomad.h"
#include "api/routes/tables.h"
#include "api/routes/unsupported.h"
#include "base/text.h"
#include "http/uri.h"
#include "model/identity/signed_token.h"

#include <string.h>

/* nginx gives a reply's head one buffer. */
enum { MAX_LOCATION = 2048 };

/* All that a shared read's handler is shown of a query. */
static const char *const read_parameters[] = {
    "all",        "choose", "collected",   "filter",  "job",    "meta",    "namespace",
    "next_token", "os",     "per_page",    "prefix",  "pretty", "related", "resources",
    "reverse",    "status", "task_states", "version", NULL};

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
        return unsupported_path(call->request, error);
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
    if (!unsupported_check(request, error))
        return NULL;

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
        unsupported_path(request, error);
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
    return mirror_state_is_mirror(options->mirror) &&
           (!route || route->in_mirror == MIRROR_FORWARDS ||
            (route->is_held && !route->is_held(request)) || token_is_jwt(request->token) ||
            !check_region(options, request, NULL));
}

void api_hear(const void *options, int64_t index, bool anything_changed)
{
    alloc_order_hear(((const ApiOptions *)options)->order, index, anything_changed);
}

int64_t api_lag(const void *options)
{
    return mirror_state_lag(((const ApiOptions *)options)->mirror);
}

static Audience audience_of(const Route *route, const Request *request)
{
    if (request->method != HTTP_GET || route->unshared)
        return AUDIENCE_NONE;
    if (route->need.kind == NEED_NOTHING)
        return AUDIENCE_ANYONE;
    return route->is_personal ? AUDIENCE_ONE_TOKEN : AUDIENCE_EQUAL_RIGHTS;
}

bool api_classify(const void *options, const Request *request, RequestPolicy *policy,
                  GError **error)
{
    static const Route redirection = {.pattern = "", .handler = redirect, .need = {NEED_NOTHING}};
    static const Route unknown = {.pattern = ""};
    static const Route preflight = {.pattern = "", .handler = allow_origin, .need = {NEED_NOTHING}};
    policy->lane = LANE_QUICK;
    g_autofree char *elsewhere = better_uri(request);
    if (elsewhere) {
        policy->route = &redirection;
        return true;
    }

    if (request->method == HTTP_OPTIONS &&
        !mirror_state_is_mirror(((const ApiOptions *)options)->mirror) &&
        g_str_has_prefix(request->path, "/v1/client/")) {
        policy->route = &preflight;
        return true;
    }
    g_autoptr(GError) unrouted = NULL;
    const Route *route = policy->route = find_route(request, &unrouted);
    policy->name = route ? route->pattern : NULL;
    if (is_nomads(options, route, request)) {
        policy->route = route ? route : &unknown;
        policy->lane = LANE_FORWARD;
        policy->is_forwarded = true;
        return true;
    }
    if (!route)
        return fail(error, error_status(unrouted), "%s", unrouted->message);
    policy->most_body = route->most_body ? route->most_body : BODY_SMALL;
    policy->is_batched = route->for_batch != NULL;
    policy->takes_turns = route->takes_turns;
    const bool is_read = route->waits || (request->method == HTTP_GET && route->lane == LANE_WRITE);
    if (!is_read || route->lane != LANE_WRITE)
        policy->lane = route->lane;
    if (is_read && !request_policy_read(policy, request, error))
        return false;
    policy->audience = is_read ? audience_of(route, request) : AUDIENCE_NONE;
    policy->parameters = read_parameters;
    return check_region(options, request, error);
}

/* The caller that the worker has cached, or one that was looked up for the same token earlier in
 * this batch. That is new enough, since the whole batch arrived before it began. */
static Caller *known_caller(const WorkItem *item, const Call *earlier, size_t count)
{
    Rights *rights = item->known;
    for (size_t i = 0; i < count && !rights; i++)
        if (earlier[i].caller && secret_equal(earlier[i].request->token, item->request->token))
            rights = &earlier[i].caller->rights;
    return rights ? (Caller *)rights_ref(rights) : NULL;
}

/* True if it is left to the route's batch handler. */
static bool serve(Call *call, const Route *route)
{
    GError **error = &call->error;
    bool is_ours = !call->policy->is_forwarded;
    if (is_ours && route->in_mirror == MIRROR_ANSWERS_OWN_TOKENS &&
        mirror_state_is_mirror(call->options->mirror) && !token_is_own(call, &is_ours, error))
        return false;
    if (!is_ours) {
        to_nomad_forward(call, error);
    } else if (!authorize(call, error)) {
        if (error_status(*error) == ERR_DENIED && route->on_refusal)
            route->on_refusal(call, error);
    } else if (route->handler) {
        route->handler(call, error);
    } else {
        return true;
    }
    return false;
}

/* Writes the audit rows of the calls that failed. One whose connection broke gets none: its write
 * may have been made, and its row with it. If the database stays unreachable, the rest are given
 * up, since each would wait for the same timeout. */
static void audit_failures(Call *calls, size_t count, const Db *db)
{
    const bool was_cut_off = !db_is_connected(db);
    for (Call *call = calls; call < calls + count; call++) {
        if (!call->error || rerun_wanted(call->error) ||
            (was_cut_off && error_status(call->error) == ERR_UNAVAILABLE))
            continue;
        audit_failure(call, call->error);
        if (!db_is_connected(db))
            return;
    }
}

static void end_call(Call *call, WorkItem *item)
{
    item->error = call->error;
    item->rights = call->caller ? rights_ref(&call->caller->rights) : NULL;
    authorize_release(call);
    g_free((char *)call->subject);
}

void api_run(const void *options, WorkItem *const *items, size_t count, Db *db)
{
    const Route *route = items[0]->policy.route;
    Call calls[MOST_IN_BATCH], *admitted[MOST_IN_BATCH] = {0};
    size_t admitted_count = 0;
    for (size_t i = 0; i < count; i++) {
        char *subject = NULL;
        uri_match(items[i]->request->path, route->pattern, &subject);
        calls[i] = (Call){.options = options,
                          .request = items[i]->request,
                          .policy = &items[i]->policy,
                          .subject = subject,
                          .db = db,
                          .reply = items[i]->reply,
                          .caller = known_caller(items[i], calls, i)};

        /* Once the database is unreachable, the rest fail without waiting for the same timeout. */
        if (i && calls[i - 1].error && error_status(calls[i - 1].error) == ERR_UNAVAILABLE &&
            !db_is_connected(db))
            calls[i].error = g_error_copy(calls[i - 1].error);
        else if (serve(&calls[i], route))
            admitted[admitted_count++] = &calls[i];
    }
    batch_serve(route->for_batch, admitted, admitted_count);
    for (size_t i = 0; i < count; i++)
        if (!calls[i].error)
            authorize_confirm(&calls[i], &calls[i].error);
    audit_failures(calls, count, db);
    for (size_t i = 0; i < count; i++)
        end_call(&calls[i], items[i]);
}

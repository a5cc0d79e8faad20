#include "api/router.h"

#include "api/auth/audit.h"
#include "api/auth/authorize.h"
#include "api/auth/nomad_tokens.h"
#include "api/batch.h"
#include "api/proxy/to_nomad.h"
#include "api/routes/tables.h"
#include "api/routes/unsupported.h"
#include "api/store/coverage.h"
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

typedef struct {
    const Route *route; /* NULL if the best pattern is for other methods */
    size_t precision;
} Match;

/* Of two that tie, the later wins. */
static void search_tables(const Route *const *tables, const Request *request, Match *best)
{
    for (; *tables; tables++) {
        for (const Route *route = *tables; route->pattern; route++) {
            if (!uri_match(request->path, route->pattern, NULL) ||
                precision(route->pattern) < best->precision)
                continue;
            if (precision(route->pattern) > best->precision)
                *best = (Match){NULL, precision(route->pattern)};
            if (route->methods & request->method)
                best->route = route;
        }
    }
}

static const Route *find_route(const Request *request, bool is_mirror, GError **error)
{
    const bool is_deployments = g_str_has_prefix(request->path, "/v1/deployment");
    if (!(is_mirror && is_deployments) && !unsupported_check(request, error))
        return NULL;

    Match best = {0};
    search_tables(route_tables, request, &best);
    if (is_mirror)
        search_tables(mirror_route_tables, request, &best);
    if (best.route)
        return best.route;
    if (best.precision)
        fail(error, ERR_METHOD, "Invalid method");
    else
        unsupported_path(request, error);
    return NULL;
}

static bool check_region(const ApiOptions *options, const Request *request, GError **error)
{
    const char *region = request_text(request, "region", NULL);
    g_autofree char *nomads = region ? mirror_state_region(options->mirror) : NULL;
    if (!region || g_str_equal(region, nomads ? nomads : options->region))
        return true;
    g_autofree char *excerpt = text_excerpt(region);
    return fail(error, ERR_INVALID, "No path to region %s", excerpt);
}

/* In a mirror. Only Nomad can check its workloads' identities, or reach its other regions. */
static bool is_nomads(const ApiOptions *options, const Route *route, const Request *request,
                      TokenIssuer issuer)
{
    return !route || route->in_mirror == MIRROR_FORWARDS ||
           (route->in_mirror == MIRROR_ANSWERS_OWN_TOKENS &&
            (issuer == ISSUER_NOMAD || !request->token)) ||
           (route->is_held && !route->is_held(request)) || token_is_jwt(request->token) ||
           !check_region(options, request, NULL);
}

/* Whether Nomad would give what allocd does. It has no collected allocations. */
static bool nomad_has_it_too(const Route *route, const Request *request)
{
    return route->in_mirror != MIRROR_ANSWERS && !request_param(request, "collected");
}

void api_hear(const void *options, int64_t index, bool anything_changed)
{
    alloc_order_hear(((const ApiOptions *)options)->order, index, anything_changed);
}

MirrorStatus api_mirror_status(const void *options)
{
    return mirror_state_status(((const ApiOptions *)options)->mirror);
}

static Audience audience_of(const Route *route, const Request *request)
{
    const NeedKind need = route->need.kind;
    if (request->method != HTTP_GET || route->unshared)
        return AUDIENCE_NONE;
    if (need == NEED_NOTHING)
        return AUDIENCE_ANYONE;
    const bool is_personal = need == NEED_OWN_TOKEN || need == NEED_OWN_POLICY ||
                             route->in_mirror == MIRROR_ANSWERS_OWN_TOKENS;
    return is_personal ? AUDIENCE_ONE_TOKEN : AUDIENCE_EQUAL_RIGHTS;
}

bool api_classify(const void *data, const Request *request, RequestPolicy *policy, GError **error)
{
    static const Route redirection = {.pattern = "", .handler = redirect, .need = {NEED_NOTHING}};
    static const Route unknown = {.pattern = ""};
    static const Route preflight = {.pattern = "", .handler = allow_origin, .need = {NEED_NOTHING}};
    const ApiOptions *options = data;
    const bool is_mirror = mirror_state_is_mirror(options->mirror);
    policy->lane = LANE_QUICK;
    g_autofree char *elsewhere = better_uri(request);
    if (elsewhere) {
        policy->route = &redirection;
        return true;
    }

    if (request->method == HTTP_OPTIONS && !is_mirror &&
        g_str_has_prefix(request->path, "/v1/client/")) {
        policy->route = &preflight;
        return true;
    }
    g_autoptr(GError) unrouted = NULL;
    const Route *route = policy->route = find_route(request, is_mirror, &unrouted);
    policy->name = route ? route->pattern : NULL;
    const TokenIssuer issuer =
        is_mirror ? mirror_state_issuer(options->mirror, request->token) : ISSUER_ALLOCD;
    if (is_mirror && is_nomads(options, route, request, issuer)) {
        policy->route = route ? route : &unknown;
        policy->lane = LANE_FORWARD;
        policy->is_forwarded = policy->may_forward = true;
        return true;
    }
    if (!route)
        return fail(error, error_status(unrouted), "%s", unrouted->message);
    policy->may_forward = issuer != ISSUER_ALLOCD && nomad_has_it_too(route, request);
    if (is_mirror)
        policy->mirrored_tables =
            (TOPIC_BIT(route->rests_on) | TOPIC_BIT(route->also_rests_on)) & ~TOPIC_BIT(TOPIC_NONE);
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
    coverage_check(calls, count);
    audit_failures(calls, count, db);
    for (size_t i = 0; i < count; i++)
        end_call(&calls[i], items[i]);
}

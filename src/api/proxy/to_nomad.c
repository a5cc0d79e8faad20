#include "api/proxy/to_nomad.h"

#include "api/auth/audit.h"
#include "base/clock.h"
#include "base/id.h"

#include <netdb.h>
#include <stdatomic.h>
#include <string.h>

#define TRUST (15 * SECOND)
#define DISTRUST (2 * SECOND)

/* Of one reply of Nomad's; of one token's rules; and of all the answers that are remembered. */
enum { MAX_REPLY_BYTES = 4 << 20, MAX_REPLY_TREE = 16 << 20, MAX_RULES_BYTES = 4 << 20 };
enum { MOST_REMEMBERED = 20000, MOST_REMEMBERED_BYTES = 32 << 20 };

static GMutex lock;
static char *address;
static GHashTable *answers; /* a token's digest to upstream_identify's answer, as text */
static size_t answers_bytes;
static _Atomic int64_t contact_at; /* by clock_steady */
static atomic_bool is_set;

bool upstream_refresh(Db *db, GError **error)
{
    g_autoptr(Rows) row = db_call(db, "api.mirror_state", DB_NO_ARGS, error);
    if (!row)
        return false;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    g_free(address);
    address = g_strdup(rows_text(row, 0, "address"));
    contact_at = clock_steady() - rows_int(row, 0, "lag");
    is_set = address != NULL;
    return true;
}

bool upstream_is_set(void)
{
    return is_set;
}

int64_t upstream_lag(void)
{
    return is_set ? MAX(clock_steady() - contact_at, 0) : 0;
}

static char *copy_address(void)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    return g_strdup(address ? address : "");
}

typedef struct {
    HttpClient *client;
    const char *address;
    const Secret *header;
    bool failed;  /* Nomad gave no verdict */
    bool refused; /* what it kept back may hold a deny */
    size_t rules_bytes;
    const char *excess; /* the limit that made it fail, if one did */
} Inquiry;

/* NULL for what is missing or refused. Nomad gives some refusals as 500. */
static Json *ask(Inquiry *inquiry, const char *route, const char *name)
{
    g_autofree char *escaped = g_uri_escape_string(name, NULL, FALSE);
    g_autofree char *url = g_build_path("/", inquiry->address, "v1/acl", route, escaped, NULL);
    g_autoptr(GError) fault = NULL;
    g_autoptr(Fetched) reply =
        inquiry->failed ? NULL
                        : client_fetch(inquiry->client,
                                       &(Fetch){.url = url,
                                                .headers = (const char *[]){inquiry->header, NULL},
                                                .timeout = 2 * SECOND,
                                                .limit = MAX_REPLY_BYTES},
                                       &fault);
    const bool is_refusal =
        reply &&
        (reply->status == ERR_INVALID || reply->status == ERR_DENIED ||
         (reply->status == ERR_INTERNAL && (strstr(reply->body->str, "ACL token") ||
                                            strstr(reply->body->str, "Permission denied"))));
    Json *body = reply ? fetched_json_within(reply, MAX_REPLY_TREE, &fault) : NULL;
    if (fault && error_status(fault) == ERR_TOO_LARGE)
        inquiry->excess =
            reply ? "the values of a reply of Nomad's need more than the limit of 16 MiB"
                  : "a reply of Nomad's is over the limit of 4 MiB";
    inquiry->refused |= is_refusal;
    inquiry->failed |= !reply || (!body && !is_refusal && reply->status != ERR_NOT_FOUND);
    return body;
}

/* Nomad also refuses a role or policy that is deleted. Its list for this token tells them apart. */
static Json *ask_unless_deleted(Inquiry *inquiry, const char *route, const char *name,
                                const char *list, const char *key)
{
    if (inquiry->refused)
        return NULL;
    Json *found = ask(inquiry, route, name);
    g_autoptr(Json) listed = inquiry->refused ? ask(inquiry, list, "") : NULL;
    if (js_is_array(listed))
        inquiry->refused = false;
    JS_EACH_ITEM (listed, each)
        inquiry->refused |= !g_strcmp0(js_string(each.value, key), name);
    return found;
}

static void add_policy(Inquiry *inquiry, Json *rules, const char *name)
{
    g_autoptr(Json) policy = name && !js_has(rules, name)
                                 ? ask_unless_deleted(inquiry, "policy", name, "policies", "Name")
                                 : NULL;
    if (!policy)
        return;
    js_set_string(rules, name, js_string(policy, "Rules"));
    inquiry->rules_bytes += strlen(name) + strlen(js_string(policy, "Rules"));
    if (inquiry->rules_bytes > MAX_RULES_BYTES) {
        inquiry->excess = "its policies are over the limit of 4 MiB";
        inquiry->failed = true;
    }
}

/* Without Rules, it is a refusal. */
static Json *inquire(Inquiry *inquiry, bool is_anonymous)
{
    g_autoptr(Json) token = is_anonymous ? NULL : ask(inquiry, "token", "self");
    Json *answer = json_object_new_object();
    int64_t expiry = INT64_MAX;
    if (*js_string(token, "ExpirationTime"))
        clock_parse(js_string(token, "ExpirationTime"), &expiry);
    const bool is_good =
        is_anonymous ||
        (id_parse(js_string(token, "AccessorID"), &(Id){0}, NULL) && clock_now() < expiry);
    js_set_int(answer, "GoodUntil",
               is_good ? MIN(clock_now() + TRUST, expiry) : clock_now() + DISTRUST);
    if (!is_good)
        return answer;

    js_set_string(answer, "AccessorID", js_string(token, "AccessorID"));
    js_set_string(answer, "Name", js_string(token, "Name"));
    js_set_bool(answer, "Management", g_str_equal(js_string(token, "Type"), "management"));
    Json *rules = js_set(answer, "Rules", json_object_new_object());
    if (is_anonymous)
        add_policy(inquiry, rules, "anonymous");
    JS_EACH_ITEM (js_member(token, "Policies"), name)
        add_policy(inquiry, rules, js_as_string(name.value));
    JS_EACH_ITEM (js_member(token, "Roles"), link) {
        g_autoptr(Json) role =
            ask_unless_deleted(inquiry, "role", js_string(link.value, "ID"), "roles", "ID");
        JS_EACH_ITEM (js_member(role, "Policies"), policy)
            add_policy(inquiry, rules, js_string(policy.value, "Name"));
    }
    if (inquiry->refused)
        js_remove(answer, "Rules");
    return answer;
}

static Json *recall(const Digest *digest)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    const char *text = answers ? g_hash_table_lookup(answers, digest->hex) : NULL;
    g_autoptr(Json) answer = text ? js_parse(text) : NULL;
    return clock_now() < js_int(answer, "GoodUntil") ? g_steal_pointer(&answer) : NULL;
}

static void remember(const Digest *digest, Json *answer)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    if (!answers)
        answers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    if (g_hash_table_size(answers) >= MOST_REMEMBERED || answers_bytes >= MOST_REMEMBERED_BYTES) {
        g_hash_table_remove_all(answers);
        answers_bytes = 0;
    }
    char *text = g_strdup(js_text(answer));
    const char *replaced = g_hash_table_lookup(answers, digest->hex);
    answers_bytes = answers_bytes + strlen(text) - (replaced ? strlen(replaced) : 0);
    g_hash_table_insert(answers, g_strdup(digest->hex), text);
}

Json *upstream_identify(const Call *call, GError **error)
{
    const char *token = call->request->token;
    if (token && !id_parse(token, &(Id){0}, NULL)) { /* Nomad would answer 500 */
        fail(error, ERR_DENIED, "Permission denied");
        return NULL;
    }
    const Digest digest = digest_of(token ? token : "", token ? strlen(token) : 0);
    g_autoptr(Json) answer = recall(&digest);

    /* A Nomad that is slow to answer must not take the threads of callers who are known. */
    if (!answer && call->policy->read && call->policy->lane == LANE_QUICK) {
        rerun(error, RERUN_IN_SLOW_LANE);
        return NULL;
    }
    if (!answer) {
        g_autoptr(HttpClient) client = client_new(&call->options->nomad_tls, NULL);
        g_autofree char *nomad = copy_address();
        g_autoptr(Secret) header = g_strconcat("X-Nomad-Token: ", token, NULL);
        Inquiry inquiry = {client, nomad, header};
        answer = inquire(&inquiry, !token);
        if (inquiry.excess) {
            fail(error, ERR_UNAVAILABLE, "the token cannot be checked, since %s", inquiry.excess);
            return NULL;
        }
        if (inquiry.failed && token) {
            fail(error, ERR_UNAVAILABLE, "Nomad does not answer, so the token cannot be checked");
            return NULL;
        }
        if (inquiry.failed)
            js_set_int(answer, "GoodUntil", clock_now() + DISTRUST);
        remember(&digest, answer);
    }
    if (js_has(answer, "Rules"))
        return g_steal_pointer(&answer);
    fail(error, ERR_DENIED, "Permission denied");
    return NULL;
}

bool upstream_is_own_token(const Call *call, bool *own, GError **error)
{
    const char *token = call->request->token;
    *own = false;
    if (!token)
        return true;
    const Digest digest = digest_of(token, strlen(token));
    g_autoptr(Rows) row = db_call(call->db, "api.token_is_ours", DB_ARGS(digest.hex), error);
    *own = row && rows_bool(row, 0, "ours");
    return row != NULL;
}

/* nginx would need a resolver for a name. */
static char *numeric_address(GError **error)
{
    g_autofree char *nomad = copy_address();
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

/* Nomad decides whether it is allowed. The row says who asked. */
static bool audit_forwarding(Call *call, GError **error)
{
    g_autoptr(Json) caller = call->request->token ? upstream_identify(call, NULL) : NULL;
    audit_note(call, "AccessorID", caller ? js_string(caller, "AccessorID") : NULL);
    audit_note(call, "Caller", caller ? js_string(caller, "Name") : NULL);
    audit_note(call, "Task", request_param(call->request, "task"));
    audit_note(call, "Detail", request_param(call->request, "command"));
    return audit_write(call, caller != NULL, "forwarded to Nomad", error);
}

bool upstream_forward(Call *call, GError **error)
{
    bool own = false;
    if (!upstream_is_own_token(call, &own, error))
        return false;
    if (own)
        return fail(error, ERR_DENIED, "Permission denied");
    g_autofree char *nomad = numeric_address(error);
    if (!nomad || (((const Route *)call->policy->route)->audited && !audit_forwarding(call, error)))
        return false;
    reply_header(call->reply, "X-Accel-Redirect", "@nomad");
    reply_header(call->reply, "X-Node-Address", nomad);
    return true;
}

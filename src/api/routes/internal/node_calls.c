/* The routes that agents call: docs/developing/node-protocol.md. */
#include "api/background/shared_settings.h"
#include "api/batch.h"
#include "api/body.h"
#include "api/store/document.h"
#include "base/id.h"
#include "base/json/cost.h"
#include "model/node/node.h"
#include "model/schema/shapes.h"

#include <string.h>

enum { MAX_BATCH = 500 };

/* Reports share a statement only while they are small, since they are all in memory at once. */
enum { BATCH_TEXT_BYTES = 1 << 20, BATCH_TREE_BYTES = 2 << 20 };

static void send_terms(Call *call)
{
    g_autoptr(Json) terms = json_object_new_object();
    js_set_int(terms, "HeartbeatTTL", shared_setting(SHARED_HEARTBEAT_TTL));
    js_set_string(terms, "Region", call->options->region);
    reply_json(call->reply, js_text(terms));
}

/* nginx connects to an agent's address, and would also accept an upstream's name or a socket. */
static bool is_agent_address(const char *address)
{
    return g_regex_match_simple("^https?://([0-9.]{7,15}|\\[[0-9a-fA-F:.]{2,45}\\]):[0-9]{1,5}\\z",
                                address, 0, 0);
}

/* A node that is known may use its own secret, in place of a token. */
static bool register_node(Call *call, GError **error)
{
    g_autoptr(Json) body = body_parse(call, &node_request_shape, error);
    if (!body)
        return false;
    Json *given = js_member(body, "Node");
    g_autoptr(Secret) secret = g_strdup(js_string(given, "SecretID"));
    if (!id_parse(secret, &(Id){0}, NULL))
        return fail(error, ERR_INVALID, "SecretID must be a UUID");

    g_autoptr(Json) node = node_from_description(given, error);
    if (!node)
        return false;
    if (call->subject && g_ascii_strcasecmp(call->subject, js_string(node, "ID")) != 0)
        return fail(error, ERR_DENIED, "Permission denied");

    const char *address = js_string(body, "Address");
    if (*address && !is_agent_address(address))
        return fail(error, ERR_INVALID, "Address must be like https://10.0.0.1:4647");

    const Digest digest = digest_of(secret, strlen(secret));
    g_autofree char *place = g_strconcat("node/", js_string(node, "ID"), NULL);
    g_autofree char *sealed = shared_key_seal(call->options->key, place, secret, error);
    if (!sealed ||
        !db_perform(call->db, "api.node_register",
                    DB_ARGS(js_text(node), digest.hex, sealed,
                            DB_INT(shared_setting(SHARED_HEARTBEAT_TTL))),
                    error) ||
        !db_perform(call->db, "api.node_set_address", DB_ARGS(js_string(node, "ID"), address),
                    error))
        return false;
    send_terms(call);
    return true;
}

static bool heartbeat(Call *call, GError **error)
{
    if (!db_perform(call->db, "api.node_heartbeat",
                    DB_ARGS(call->subject, DB_INT(shared_setting(SHARED_HEARTBEAT_TTL))), error))
        return false;
    send_terms(call);
    return true;
}

static bool watch(Call *call, GError **error)
{
    g_autofree char *id = g_ascii_strdown(call->subject, -1);
    reply_watch(call->reply, TOPIC_ALLOCS_ON_NODE, id);
    return document_answer(call, "api.node_watch", DB_ARGS(id), "", error);
}

/* The `ids` parameter, as an array for SQL. The reply watches each. */
static char *read_ids(Call *call, GError **error)
{
    g_auto(GStrv) ids = g_strsplit(request_text(call->request, "ids", ""), ",", -1);
    if (!*ids || g_strv_length(ids) > MAX_BATCH) {
        fail(error, ERR_INVALID, "ids must name 1 to %d allocations", MAX_BATCH);
        return NULL;
    }
    for (char **text = ids; *text; text++) {
        Id id;
        if (!id_parse(*text, &id, error)) {
            fail_within(error, "alloc lookup failed");
            return NULL;
        }
        reply_watch(call->reply, TOPIC_ALLOC, id.text);
    }
    return db_format_array((const char *const *)ids);
}

static bool batch_get(Call *call, GError **error)
{
    g_autofree char *ids = read_ids(call, error);
    return ids && document_answer(call, "api.node_batch", DB_ARGS(call->subject, ids), "", error);
}

static bool list_collectable(Call *call, GError **error)
{
    g_autofree char *ids = read_ids(call, error);
    return ids &&
           document_answer(call, "api.node_collectable", DB_ARGS(call->subject, ids), "", error);
}

static bool take_inventory(Call *call, GError **error)
{
    Id first, last;
    if (!id_parse(request_text(call->request, "first", ""), &first, error) ||
        !id_parse(request_text(call->request, "last", ""), &last, error))
        return fail_within(error, "first and last must be ids");
    g_autofree char *ids =
        *request_text(call->request, "ids", "") ? read_ids(call, error) : g_strdup("{}");
    g_autoptr(Rows) row = ids ? db_call(call->db, "api.node_inventory",
                                        DB_ARGS(call->subject, ids, first.text, last.text), error)
                              : NULL;
    if (row)
        reply_json(call->reply, rows_text(row, 0, "body"));
    return row != NULL;
}

static bool ask_to_start(Call *call, GError **error)
{
    Id id;
    if (!id_parse(request_text(call->request, "alloc", ""), &id, error))
        return fail_within(error, "alloc lookup failed");
    g_autoptr(Rows) row =
        db_call(call->db, "api.node_start",
                DB_ARGS(call->subject, id.text, DB_INT(call->options->heartbeat_ttl)), error);
    if (row)
        reply_json(call->reply,
                   rows_bool(row, 0, "granted") ? "{\"Granted\":true}" : "{\"Granted\":false}");
    return row != NULL;
}

/* A node's report: an object, by the ids of its allocations. */
static Json *read_report(const Call *call, GError **error)
{
    g_autoptr(Json) body = body_parse(call, &updates_request_shape, error);
    if (!body)
        return NULL;
    const Json *updates = js_member(body, "Allocs");
    if (!js_length(updates) || js_length(updates) > MAX_BATCH) {
        fail(error, ERR_INVALID, "must update 1 to %d allocations", MAX_BATCH);
        return NULL;
    }

    g_autoptr(Json) by_id = json_object_new_object();
    JS_EACH_ITEM (updates, item) {
        if (!node_check_update(item.value, error)) {
            fail_within(error, "Allocs[%zu]", item.position);
            return NULL;
        }
        js_set(by_id, js_string(item.value, "ID"), json_object_get(item.value));
    }
    return g_steal_pointer(&by_id);
}

static size_t report(Call *const *calls, size_t count, GError **error)
{
    g_autoptr(Json) reports = json_object_new_array();
    size_t taken = 0;
    for (size_t bytes = 0; taken < count; taken++) {
        GBytes *body = calls[taken]->request->body;
        bytes += body ? g_bytes_get_size(body) : 0;
        if (taken && (bytes > BATCH_TEXT_BYTES || js_cost(reports) > BATCH_TREE_BYTES))
            break;
        js_append(reports, read_report(calls[taken], &calls[taken]->error));
    }

    g_autofree char *nodes = batch_subjects(calls, taken);
    g_autoptr(Rows) rows =
        db_call(calls[0]->db, "api.nodes_report", DB_ARGS(nodes, js_text(reports)), error);
    for (int row = 0; rows && row < (int)taken; row++) {
        if (calls[row]->error)
            continue;
        g_autofree char *answer = g_strdup_printf("{\"Index\":%s}", rows_text(rows, row, "index"));
        reply_written_at(calls[row]->reply, rows_int(rows, row, "index"));
        reply_json(calls[row]->reply, answer);
    }
    return rows ? taken : 0;
}

const Route node_call_routes[] = {
    {HTTP_WRITE,
     "/v1/internal/register",
     register_node,
     {NEED_SCOPE, .scope = SCOPE_NODE, .level = LEVEL_WRITE},
     .most_body = BODY_MEDIUM},
    {HTTP_WRITE,
     "/v1/internal/node/{id}",
     register_node,
     {NEED_NODE_ITSELF},
     .most_body = BODY_MEDIUM},
    {HTTP_WRITE,
     "/v1/internal/node/{id}/heartbeat",
     heartbeat,
     {NEED_NODE_ITSELF},
     .lane = LANE_QUICK},
    {HTTP_GET, "/v1/internal/node/{id}/allocations", watch, {NEED_NODE_ITSELF}},
    {HTTP_GET, "/v1/internal/node/{id}/batch", batch_get, {NEED_NODE_ITSELF}},
    {HTTP_GET, "/v1/internal/node/{id}/collectable", list_collectable, {NEED_NODE_ITSELF}},
    {HTTP_WRITE,
     "/v1/internal/node/{id}/inventory",
     take_inventory,
     {NEED_NODE_ITSELF},
     .lane = LANE_QUICK},
    {HTTP_WRITE, "/v1/internal/node/{id}/start", ask_to_start, {NEED_NODE_ITSELF}},
    {HTTP_WRITE, "/v1/internal/node/{id}/updates", .for_batch = report, .need = {NEED_NODE_ITSELF},
     .most_body = BODY_LARGE},
    {0},
};

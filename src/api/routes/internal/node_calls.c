/* A node's registration and heartbeats, and its asking to start a replacement:
 * docs/developing/node-protocol.md. */
#include "api/background/node_contact.h"
#include "api/background/shared_settings.h"
#include "api/batch.h"
#include "api/body.h"
#include "base/id.h"
#include "model/node/node.h"
#include "model/schema/shapes.h"

#include <string.h>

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
    if (!sealed || !db_perform(call->db, "api.node_register",
                               DB_ARGS(js_text(node), digest.hex, sealed, address,
                                       DB_INT(shared_setting(SHARED_HEARTBEAT_TTL))),
                               error))
        return false;
    send_terms(call);
    return true;
}

static size_t hear_heartbeats(Call *const *calls, size_t count, GError **error)
{
    g_autofree char *nodes = batch_subjects(calls, count);
    g_autoptr(Rows) row =
        db_call(calls[0]->db, "api.nodes_heartbeat",
                DB_ARGS(nodes, DB_INT(shared_setting(SHARED_HEARTBEAT_TTL))), error);
    if (!row)
        return 0;
    if (rows_text(row, 0, "returned"))
        node_contact_welcome(calls[0]->db, rows_text(row, 0, "returned"));
    for (size_t i = 0; i < count; i++)
        send_terms(calls[i]);
    return count;
}

static size_t ask_to_start(Call *const *calls, size_t count, GError **error)
{
    Id ids[MOST_IN_BATCH];
    const char *texts[MOST_IN_BATCH + 1] = {0};
    size_t taken = 0;
    for (; taken < count; taken++) {
        if (!id_parse(request_text(calls[taken]->request, "alloc", ""), &ids[taken],
                      taken ? NULL : &calls[0]->error))
            break;
        texts[taken] = ids[taken].text;
    }
    if (!taken) {
        fail_within(&calls[0]->error, "alloc lookup failed");
        return 1;
    }

    g_autofree char *nodes = batch_subjects(calls, taken);
    g_autofree char *allocs = db_format_array(texts);
    g_autoptr(Rows) rows =
        db_call(calls[0]->db, "api.nodes_start",
                DB_ARGS(nodes, allocs, DB_INT(calls[0]->options->heartbeat_ttl)), error);
    for (int row = 0; rows && row < (int)taken; row++) {
        if (!rows_text(rows, row, "granted"))
            fail(&calls[row]->error, ERR_DENIED, "Permission denied");
        else if (rows_bool(rows, row, "granted"))
            reply_json(calls[row]->reply, "{\"Granted\":true}");
        else
            reply_json(calls[row]->reply, "{\"Granted\":false}");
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
    {HTTP_WRITE, "/v1/internal/node/{id}/heartbeat", .for_batch = hear_heartbeats,
     .need = {NEED_NODE_ITSELF}, .lane = LANE_HEARTBEAT},
    {HTTP_WRITE, "/v1/internal/node/{id}/start", .for_batch = ask_to_start,
     .need = {NEED_NODE_ITSELF}, .lane = LANE_BULK},
    {0},
};

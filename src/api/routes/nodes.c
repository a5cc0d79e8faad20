/* Reading nodes. */
#include "api/paging/listing.h"
#include "api/route.h"
#include "api/store/document.h"
#include "base/id.h"
#include "model/schema/shapes.h"

static bool list_nodes(Call *call, GError **error)
{
    static const Listing nodes = {
        "api.node_list", {&node_shape}, {TOPIC_NODES}, .flags = {"resources", "os"}};
    return listing_answer(call, &nodes, NULL, error);
}

static bool get_node(Call *call, GError **error)
{
    Id id;
    if (!id_parse(call->subject, &id, error))
        return fail_within(error, "node lookup failed");
    reply_watch(call->reply, TOPIC_NODE, id.text);
    return document_answer(call, "api.node_get", DB_ARGS(id.text), "node not found", error);
}

static bool list_its_allocs(Call *call, GError **error)
{
    static const Listing allocs = {
        "api.node_alloc_list", {&alloc_shape}, .index_tables = TOPIC_BIT(TOPIC_ALLOCS)};
    /* A malformed node id gets an empty list, as in Nomad. */
    g_autoptr(Json) options = json_object_new_object();
    Id id;
    if (id_parse(call->subject, &id, NULL)) {
        js_set_string(options, "node", id.text);
        reply_watch(call->reply, TOPIC_ALLOCS_ON_NODE, id.text);
    }
    return listing_answer(call, &allocs, options, error);
}

const Route node_routes[] = {
    {HTTP_GET, "/v1/nodes", list_nodes, {NEED_SCOPE, .scope = SCOPE_NODE}},
    {HTTP_GET, "/v1/node/{id}", get_node, {NEED_SCOPE, .scope = SCOPE_NODE}},
    {HTTP_GET,
     "/v1/node/{id}/allocations",
     list_its_allocs,
     {NEED_SCOPE, CAP_READ_JOB, .scope = SCOPE_NODE}},
    {0},
};

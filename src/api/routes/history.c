/* An allocation's history, and the stream of all allocations' events. */
#include "api/paging/listing.h"
#include "api/route.h"
#include "api/store/event_stream.h"
#include "model/schema/shapes.h"

#include <string.h>

static bool list_states(Call *call, GError **error)
{
    static const Listing states = {
        "api.history_list", {&alloc_shape}, {TOPIC_HISTORY}, TOPIC_BIT(TOPIC_ALLOCS)};
    g_autofree char *id = g_ascii_strdown(call->subject, -1);
    if (!call->namespace)
        return fail(error, ERR_NOT_FOUND, "alloc not found");
    g_autoptr(Json) options = json_object_new_object();
    js_set_string(options, "alloc", id);
    reply_watch(call->reply, TOPIC_ALLOC, id);
    reply_watch(call->reply, TOPIC_COLLECTED_ALLOCS, NULL);
    return listing_answer(call, &states, options, error);
}

/* The keys in the request's `topic` parameters, as a SQL array; NULL for all. Sets `others` if they
 * ask for more than allocations' events, which only Nomad has. */
static char *read_topics(const Request *request, bool *others)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new();
    bool wants_all = !request_param(request, "topic");
    for (char **pair = request->query; *pair; pair += 2) {
        if (!g_str_equal(pair[0], "topic"))
            continue;
        g_autofree char *topic = g_strndup(pair[1], strcspn(pair[1], ":"));
        char *key = pair[1] + strlen(topic);
        *others |= !g_str_equal(topic, "Allocation") && !g_str_equal(topic, "*");
        wants_all |= !*key || g_str_equal(key, ":*");
        g_ptr_array_add(keys, *key ? key + 1 : key);
    }
    g_ptr_array_add(keys, NULL);
    return wants_all ? NULL : db_format_array((const char *const *)keys->pdata);
}

static bool stream_events(Call *call, GError **error)
{
    bool others = false;
    g_autofree char *keys = read_topics(call->request, &others);
    if (others)
        return fail(error, ERR_INVALID, "Invalid topic query: the one topic here is Allocation");
    list_watch(call, TOPIC_ALLOCS_IN_NAMESPACE);
    return event_stream_send(call, (EventSource){"api.events_start", "api.events_after", keys},
                             error);
}

const Route history_routes[] = {
    {HTTP_GET,
     "/v1/allocation/{id}/history",
     list_states,
     {NEED_ON_PAST_ALLOC, CAP_READ_JOB, .conceals = true},
     .in_mirror = MIRROR_ANSWERS,
     .rests_on = TOPIC_ALLOCS},
    {HTTP_GET,
     "/v1/event/stream",
     stream_events,
     {NEED_ACROSS_NAMESPACES, CAP_READ_JOB},
     .unshared = "each subscriber has a cursor of its own"},
    {0},
};

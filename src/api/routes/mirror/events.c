/* A mirror's event stream, which has Nomad's own events of the topics that it copies. */
#include "api/route.h"
#include "api/store/event_stream.h"

#include <string.h>

/* The keys that the request asks for, by topic. NULL if it asks for what only Nomad has. */
static Json *read_topics(const Request *request)
{
    static const char *const copied[] = {"Allocation", "Deployment", "Evaluation", "Job",
                                         "Node",       "Service",    NULL};
    g_autoptr(Json) topics = json_object_new_object();
    for (char **pair = request->query; *pair; pair += 2) {
        if (!g_str_equal(pair[0], "topic"))
            continue;
        g_auto(GStrv) parts = g_strsplit(pair[1], ":", 3);
        if (!parts[0] || !g_strv_contains(copied, parts[0]) || (parts[1] && parts[2]))
            return NULL;
        Json *keys = js_member(topics, parts[0]);
        js_append(keys ? keys : js_set(topics, parts[0], json_object_new_array()),
                  json_object_new_string(parts[1] ? parts[1] : "*"));
    }
    return js_length(topics) ? g_steal_pointer(&topics) : NULL;
}

static bool has_only_copied_topics(const Request *request)
{
    g_autoptr(Json) topics = read_topics(request);
    return topics != NULL;
}

static bool stream_events(Call *call, GError **error)
{
    g_autoptr(Json) topics = read_topics(call->request);
    if (js_has(topics, "Node")) {
        if (!acl_allows_scope(call->caller->acl, SCOPE_NODE, LEVEL_READ))
            return fail(error, ERR_DENIED, "Permission denied");
        call->further_tables = TOPIC_BIT(TOPIC_NODES);
    }
    reply_watch(call->reply, TOPIC_EVENTS, NULL);
    return event_stream_send(
        call,
        (EventSource){"api.mirrored_events_start", "api.mirrored_events_after", js_text(topics)},
        error);
}

const Route mirrored_event_routes[] = {
    {HTTP_GET,
     "/v1/event/stream",
     stream_events,
     {NEED_ACROSS_NAMESPACES, CAP_READ_JOB},
     .unshared = "each subscriber has a cursor of its own",
     .in_mirror = MIRROR_COPIES,
     .rests_on = TOPIC_EVENTS,
     .is_held = has_only_copied_topics},
    {0},
};

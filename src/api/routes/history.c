/* An allocation's history, and the stream of all allocations' events. */
#include "api/auth/authorize.h"
#include "api/paging/listing.h"
#include "api/route.h"
#include "model/schema/shapes.h"

#include <string.h>

enum { BATCH_EVENTS = 200 };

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
static char *read_topics(const Request *request, bool is_mirror, bool *others)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new();
    bool wants_all = !request_param(request, "topic");
    *others = wants_all && is_mirror;
    for (char **pair = request->query; *pair; pair += 2) {
        if (!g_str_equal(pair[0], "topic"))
            continue;
        g_autofree char *topic = g_strndup(pair[1], strcspn(pair[1], ":"));
        char *key = pair[1] + strlen(topic);
        *others |= !g_str_equal(topic, "Allocation") && (!g_str_equal(topic, "*") || is_mirror);
        wants_all |= !*key || g_str_equal(key, ":*");
        g_ptr_array_add(keys, *key ? key + 1 : key);
    }
    g_ptr_array_add(keys, NULL);
    return wants_all ? NULL : db_format_array((const char *const *)keys->pdata);
}

static bool events_are_ours(const Request *request)
{
    bool others = false;
    g_free(read_topics(request, true, &others));
    return !others;
}

/* One line for each index, so that a subscriber has all of a write or none of it. A large write's
 * line spans batches: the row after the first `count` tells if it goes on. Returns whether it does.
 */
static bool send_lines(Reply *reply, const Rows *rows, int count, bool is_open)
{
    for (int row = 0; row < count; row++) {
        const char *event = rows_text(rows, row, "event");
        const char *index = rows_text(rows, row, "index");
        if (event) {
            reply_json(reply, is_open ? "," : "{\"Events\":[");
            reply_json(reply, event);
            is_open = true;
        }
        if (is_open && (row + 1 == rows_count(rows) ||
                        !g_str_equal(index, rows_text(rows, row + 1, "index")))) {
            g_string_append_printf(reply->body, "],\"Index\":%s}\n", index);
            is_open = false;
        }
    }
    return is_open;
}

/* The stream's cursor is the id of the last state passed, negated while a line is open. */
static bool stream_events(Call *call, GError **error)
{
    const RequestPolicy *policy = call->policy;
    bool others = false;
    g_autofree char *keys =
        read_topics(call->request, mirror_state_is_mirror(call->options->mirror), &others);
    if (others)
        return fail(error, ERR_INVALID, "Invalid topic query: the one topic here is Allocation");

    g_autoptr(Rows) start = policy->is_under_way ? NULL
                                                 : db_call(call->db, "api.events_start",
                                                           DB_ARGS(DB_INT(policy->index)), error);
    if (!policy->is_under_way && !start)
        return false;
    const int64_t cursor = start ? rows_int(start, 0, "cursor") : policy->cursor;
    g_autofree char *namespaces = db_format_array(authorize_namespaces(call));
    g_autoptr(Rows) rows = db_call(call->db, "api.events_after",
                                   DB_ARGS(DB_INT(ABS(cursor)), DB_INT(policy->index), namespaces,
                                           keys, DB_INT(BATCH_EVENTS + 1)),
                                   error);
    if (!rows)
        return false;

    const int count = MIN(rows_count(rows), BATCH_EVENTS);
    const int64_t passed = count ? rows_int(rows, count - 1, "cursor") : ABS(cursor);
    const bool is_open = send_lines(call->reply, rows, count, cursor < 0);
    list_watch(call, TOPIC_ALLOCS_IN_NAMESPACE);
    reply_stream(call->reply, is_open ? -passed : passed, count < rows_count(rows));
    if (!call->reply->body->len && !is_open && (policy->is_idle || !policy->is_under_way))
        g_string_append(call->reply->body, "{}\n");
    return true;
}

const Route history_routes[] = {
    {HTTP_GET,
     "/v1/allocation/{id}/history",
     list_states,
     {NEED_ON_PAST_ALLOC, CAP_READ_JOB, .conceals = true},
     .in_mirror = MIRROR_ANSWERS},
    {HTTP_GET,
     "/v1/event/stream",
     stream_events,
     {NEED_ACROSS_NAMESPACES, CAP_READ_JOB},
     .in_mirror = MIRROR_ANSWERS,
     .unshared = "each subscriber has a cursor of its own",
     .is_held = events_are_ours},
    {0},
};

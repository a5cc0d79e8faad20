#include "api/store/event_stream.h"

#include "api/auth/authorize.h"

enum { BATCH_EVENTS = 200 };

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

/* The stream's cursor is that of the last event passed, negated while a line is open. */
bool event_stream_send(Call *call, EventSource source, GError **error)
{
    const RequestPolicy *policy = call->policy;
    g_autoptr(Rows) start = policy->is_under_way ? NULL
                                                 : db_call(call->db, source.start,
                                                           DB_ARGS(DB_INT(policy->index)), error);
    if (!policy->is_under_way && !start)
        return false;
    const int64_t cursor = start ? rows_int(start, 0, "cursor") : policy->cursor;
    g_autofree char *namespaces = db_format_array(authorize_namespaces(call));
    g_autoptr(Rows) rows = db_call(call->db, source.after,
                                   DB_ARGS(DB_INT(ABS(cursor)), DB_INT(policy->index), namespaces,
                                           source.selection, DB_INT(BATCH_EVENTS + 1)),
                                   error);
    if (!rows)
        return false;

    const int count = MIN(rows_count(rows), BATCH_EVENTS);
    const int64_t passed = count ? rows_int(rows, count - 1, "cursor") : ABS(cursor);
    const bool is_open = send_lines(call->reply, rows, count, cursor < 0);
    reply_stream(call->reply, is_open ? -passed : passed, count < rows_count(rows));
    if (!call->reply->body->len && !is_open && (policy->is_idle || !policy->is_under_way))
        g_string_append(call->reply->body, "{}\n");
    return true;
}

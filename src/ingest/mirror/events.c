#include "ingest/mirror/events.h"

#include "base/clock.h"
#include "db/step.h"
#include "ingest/mirror/reconcile.h"

#include <string.h>

#define PATIENCE (100 * MILLISECOND)

/* Events are stored once there are so many, or so much of their text. */
enum { ENOUGH_EVENTS = STEP_ROWS, ENOUGH_BYTES = 256 << 10 };

typedef struct {
    Getters *getters;
    Db *db;
    Json *events; /* not stored yet */
    size_t bytes;
} Pending;

typedef struct {
    Ingest *ingest;
    GPtrArray *events; /* NULL for one that has been added */
} Plans;

static Json *alloc_of(const Json *event)
{
    return js_member(js_member(event, "Payload"), "Allocation");
}

static bool add_with_job(size_t position, Json *whole, void *data, GError **error)
{
    const Plans *plans = data;
    Json *event = g_steal_pointer(&plans->events->pdata[position]);
    js_set(alloc_of(event), "Job", json_object_get(js_member(whole, "Job")));
    const bool added = mirror_add(plans->ingest, event, error);
    js_remove(alloc_of(event), "Job");
    return added;
}

/* An event has no Job. Only a plan can give an allocation one, or change it. */
static bool add_events(const Pending *pending, Ingest *ingest, size_t first, size_t end,
                       GError **error)
{
    g_autoptr(GPtrArray) ids = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) planned = g_ptr_array_new();
    for (size_t i = first; i < end; i++) {
        Json *event = js_item(pending->events, i);
        if (*js_string(alloc_of(event), "ID") &&
            g_str_equal(js_string(event, "Type"), "PlanResult")) {
            g_ptr_array_add(ids, g_strdup(js_string(alloc_of(event), "ID")));
            g_ptr_array_add(planned, event);
        } else if (!mirror_add(ingest, event, error)) {
            return false;
        }
    }
    if (!getters_fetch(pending->getters, (char *const *)ids->pdata, ids->len, add_with_job,
                       &(Plans){ingest, planned}, error))
        return false;
    for (guint i = 0; i < planned->len; i++)
        if (planned->pdata[i] && !mirror_add(ingest, planned->pdata[i], error))
            return false;
    return true;
}

/* One merge keeps one state of an allocation, so a second state starts another. */
static size_t end_of_batch(const Json *events, size_t first)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    size_t end = first;
    for (; end < js_length(events) && end - first < ENOUGH_EVENTS; end++) {
        const Json *alloc = alloc_of(js_item(events, end));
        if (alloc && !g_hash_table_add(seen, (char *)js_string(alloc, "ID")))
            break;
    }
    return end;
}

static bool store(const Pending *pending, size_t first, size_t end, bool ends_line, GError **error)
{
    /* An index is passed only when all of its events are stored. */
    const Json *events = pending->events;
    const int64_t cursor = end < js_length(events)
                               ? js_int(js_item(events, end), "Index") - 1
                               : js_int(js_item(events, end - 1), "Index") - !ends_line;
    g_autoptr(Ingest) ingest = ingest_new();
    return add_events(pending, ingest, first, end, error) &&
           mirror_merge(ingest, pending->db, error) &&
           db_perform(pending->db, "api.mirror_advance",
                      DB_ARGS(cursor > 0 ? DB_INT(cursor) : NULL, NULL), error);
}

static bool store_pending(Pending *pending, bool ends_line, GError **error)
{
    const size_t count = js_length(pending->events);
    for (size_t first = 0, end = 0; first < count; first = end) {
        end = end_of_batch(pending->events, first);
        if (!store(pending, first, end, ends_line, error))
            return false;
    }
    json_object_array_del_idx(pending->events, 0, count);
    pending->bytes = 0;
    return true;
}

static bool has_enough(const Pending *pending)
{
    return js_length(pending->events) >= ENOUGH_EVENTS || pending->bytes >= ENOUGH_BYTES;
}

/* Takes a line, or one event of a line that was too large to parse whole. */
static bool take_record(Json *record, void *data, GError **error)
{
    Pending *pending = data;
    if (!js_has(record, "Topic")) {
        JS_EACH_ITEM (js_member(record, "Events"), event)
            js_append(pending->events, json_object_get(event.value));
        return true;
    }
    if (has_enough(pending) && !store_pending(pending, false, error))
        return false;
    js_append(pending->events, json_object_get(record));
    pending->bytes += strlen(js_text(record));
    return true;
}

static bool take_line(Pending *pending, const GString *text, GError **error)
{
    g_autoptr(Splitter) splitter = splitter_new(take_record, pending);
    splitter_skip_bad_records(splitter, nomad_leave_out);
    g_autoptr(GError) failure = NULL;
    const bool taken = splitter_feed(splitter, text->str, text->len, &failure) &&
                       splitter_finish(splitter, &failure);
    pending->bytes += text->len;
    if (!taken && error_status(failure) != ERR_INVALID)
        return fail(error, error_status(failure), "%s", failure->message);
    if (!taken)
        nomad_leave_out(failure->message, NULL);
    return true;
}

bool events_follow(Feed *feed, Getters *getters, Db *db, int64_t *heard_at, GError **error)
{
    g_autoptr(Json) events = json_object_new_array();
    Pending pending = {getters, db, events};
    g_autoptr(GError) ending = NULL;
    for (int64_t patience = PATIENCE; !has_enough(&pending); patience = 0) {
        g_autoptr(FeedLine) line = feed_next(feed, patience, &ending);
        if (!line)
            break;
        if (!take_line(&pending, line->text, error))
            return false;
        *heard_at = line->heard_at;
    }
    return store_pending(&pending, true, error) &&
           (!ending || fail(error, error_status(ending), "%s", ending->message));
}

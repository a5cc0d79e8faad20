#include "ingest/mirror/events.h"

#include "base/clock.h"
#include "ingest/mirror/reconcile.h"

#define PATIENCE (100 * MILLISECOND)

enum { ENOUGH_EVENTS = 250 };

static Json *alloc_of(const Json *event)
{
    return js_member(js_member(event, "Payload"), "Allocation");
}

/* An event has no Job. Only a plan can give an allocation one, or change it. */
static bool attach_jobs(Getters *getters, const Json *events, size_t first, size_t end,
                        GError **error)
{
    g_autoptr(GPtrArray) ids = g_ptr_array_new();
    g_autoptr(GPtrArray) allocs = g_ptr_array_new();
    for (size_t i = first; i < end; i++) {
        Json *alloc = alloc_of(js_item(events, i));
        if (js_is_object(alloc) &&
            g_str_equal(js_string(js_item(events, i), "Type"), "PlanResult")) {
            g_ptr_array_add(ids, (char *)js_string(alloc, "ID"));
            g_ptr_array_add(allocs, alloc);
        }
    }
    g_autoptr(GPtrArray) replies =
        getters_fetch(getters, (char *const *)ids->pdata, ids->len, error);
    for (guint i = 0; replies && i < replies->len; i++) {
        g_autoptr(Json) whole = fetched_json(replies->pdata[i], NULL);
        js_set(allocs->pdata[i], "Job", json_object_get(js_member(whole, "Job")));
    }
    return replies != NULL;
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

static bool store(Getters *getters, Db *db, const Json *events, size_t first, size_t end,
                  GError **error)
{
    /* An index is passed only when all of its events are stored. */
    const int64_t cursor = end < js_length(events) ? js_int(js_item(events, end), "Index") - 1
                                                   : js_int(js_item(events, end - 1), "Index");
    g_autoptr(Ingest) ingest =
        attach_jobs(getters, events, first, end, error) ? ingest_begin(db, error) : NULL;
    if (!ingest || !db_perform(db, "api.mirror_advance", DB_ARGS(DB_INT(cursor), NULL), error))
        return false;
    for (size_t i = first; i < end; i++)
        if (!mirror_add(ingest, js_item(events, i), error))
            return false;
    return ingest_commit(ingest, &(IngestResult){0}, error);
}

bool events_follow(Feed *feed, Getters *getters, Db *db, int64_t *heard_at, GError **error)
{
    g_autoptr(Json) events = json_object_new_array();
    g_autoptr(GError) ending = NULL;
    for (int64_t patience = PATIENCE; js_length(events) < ENOUGH_EVENTS; patience = 0) {
        g_autoptr(FeedLine) line = feed_next(feed, patience, &ending);
        if (!line)
            break;
        g_autoptr(Json) batch = js_parse_bytes(line->text->str, line->text->len, NULL, NULL);
        JS_EACH_ITEM (js_member(batch, "Events"), event)
            js_append(events, json_object_get(event.value));
        if (batch)
            *heard_at = line->heard_at;
    }
    for (size_t first = 0, end = 0; first < js_length(events); first = end)
        if (!store(getters, db, events, first, end = end_of_batch(events, first), error))
            return false;
    return !ending || fail(error, error_status(ending), "%s", ending->message);
}

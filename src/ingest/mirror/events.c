#include "ingest/mirror/events.h"

#include "db/step.h"
#include "ingest/mirror/plans.h"
#include "ingest/mirror/store.h"

#include <string.h>

/* The events that are not stored yet: at most a step's worth. */
typedef struct {
    Copy *copy;
    Json *events;
    Json *heads; /* with `lines`, for api.mirror_log_events */
    GString *lines;
    bool has_lost;        /* something of the stream could not be read */
    bool has_begun_batch; /* a part of one is stored, and its end is not */
} Pending;

static Json *subject_of(const Json *event)
{
    return js_member(js_member(event, "Payload"), js_string(event, "Topic"));
}

static TableId table_of(const Json *event)
{
    return table_of_event_topic(js_string(event, "Topic"));
}

static bool is_news(const Copy *copy, const Json *event)
{
    return js_int(event, "Index") >= copy->progress.tables[table_of(event)].floor;
}

/* A purge deletes other records too, and has no events for them. The event of a deleted job shows
 * it as it was before; older releases have only one for the evaluation. */
static bool is_removal(Copy *copy, const Json *event)
{
    const int64_t index = js_int(event, "Index");
    if (!g_str_has_suffix(js_string(event, "Type"), "Deregistered"))
        return false;
    if (table_of(event) != TABLE_JOBS)
        return copy->stopped_at != index;
    if (js_int(subject_of(event), "ModifyIndex") < index)
        return true;
    copy->stopped_at = index;
    return false;
}

static void touch(Copy *copy, TableId id, const char *namespace, const char *name, bool is_whole)
{
    if (!*name || !readable_allows(&copy->readable, id, namespace))
        return;
    char *key = record_key(namespace, name);
    is_whole |= g_hash_table_lookup(copy->touched[id], key) != NULL;
    g_hash_table_insert(copy->touched[id], key, GINT_TO_POINTER(is_whole));
}

/* A job's summary follows its allocations and evaluations, and a parent's its children. */
static void touch_owner(Copy *copy, const Json *event)
{
    const TableId id = table_of(event);
    const Json *subject = subject_of(event);
    const char *namespace = js_string(subject, "Namespace");
    if (id == TABLE_NODES)
        touch(copy, id, "", js_string(subject, "ID"), true);
    if (id != TABLE_JOBS && id != TABLE_ALLOCS && id != TABLE_EVALS)
        return;
    const char *job = js_string(subject, id == TABLE_JOBS ? "ID" : "JobID");
    touch(copy, TABLE_JOBS, namespace, job, id == TABLE_JOBS);

    const char *dispatched = g_strrstr(job, "/dispatch-"), *launched = g_strrstr(job, "/periodic-");
    const char *end = !launched || (dispatched && dispatched > launched) ? dispatched : launched;
    g_autofree char *parent = end ? g_strndup(job, (gsize)(end - job)) : NULL;
    if (parent)
        touch(copy, TABLE_JOBS, namespace, parent, false);
}

/* An event has the job's payload compressed, so that is left to a get. */
static bool keep_versions(const Pending *pending, GError **error)
{
    g_autoptr(Json) jobs = json_object_new_array();
    JS_EACH_ITEM (pending->events, event) {
        Json *job = subject_of(event.value);
        if (table_of(event.value) != TABLE_JOBS || !store_can_keep_job(job) ||
            !is_news(pending->copy, event.value) ||
            !readable_allows(&pending->copy->readable, TABLE_JOBS, js_string(job, "Namespace")))
            continue;
        js_set(job, "Payload", NULL);
        js_append(jobs, json_object_get(job));
    }
    return !js_length(jobs) ||
           db_perform(pending->copy->db, "api.mirror_keep_versions", DB_ARGS(js_text(jobs)), error);
}

static GPtrArray *news_of(const Pending *pending, TableId id)
{
    GPtrArray *events = g_ptr_array_new();
    JS_EACH_ITEM (pending->events, event)
        if (table_of(event.value) == id && is_news(pending->copy, event.value))
            g_ptr_array_add(events, event.value);
    return events;
}

static bool store_table(const Pending *pending, TableId id, GError **error)
{
    g_autoptr(GPtrArray) events = news_of(pending, id);
    g_autoptr(Store) store = store_new(pending->copy, id, false);
    for (guint i = 0; i < events->len; i++)
        if (id == TABLE_ALLOCS || id == TABLE_SERVICES
                ? !store_merge(store, events->pdata[i], error)
                : !store_put(store, NULL, subject_of(events->pdata[i]), error))
            return false;
    return store_finish(store, error);
}

/* A new namespace has no event, and an old subscription may not cover it. Its records come after
 * it, so the cursor must not pass a break before that is known. */
static bool check_namespaces(const Pending *pending, GError **error)
{
    Copy *copy = pending->copy;
    int64_t last = copy->progress.cursor;
    JS_EACH_ITEM (pending->events, event) {
        if (js_int(event.value, "Index") > last + 1) {
            const int64_t index = copy_probe(copy, TABLE_NAMESPACES, error);
            return index >= 0 && (index == copy->readable.namespaces_index ||
                                  copy_reopen(copy, "the namespaces have changed", error));
        }
        last = MAX(last, js_int(event.value, "Index"));
    }
    return true;
}

/* Nomad starts a subscription at the oldest batch that it has, if the one asked for is gone. */
static bool check_continuity(Pending *pending, GError **error)
{
    Copy *copy = pending->copy;
    Progress *progress = &copy->progress;
    const int64_t first = js_int(js_item(pending->events, 0), "Index");
    if (pending->has_lost) {
        pending->has_lost = false;
        copy->losses++;
        for (TableId id = TABLE_ALLOCS; id < TABLE_COUNT; id++)
            progress->tables[id].must_compare = true;
        return copy_note_gap(copy, "an event could not be read", MAX(first, progress->cursor + 1),
                             error);
    }
    if (!copy->is_unproven || !first)
        return true;

    /* Of several streams, another may yet reach back. */
    copy->is_unproven = first > MAX(progress->cursor, progress->tables[TABLE_ALLOCS].through) + 1;
    return !copy->is_unproven || !copy->has_one_stream ||
           copy_note_gap(copy, "Nomad no longer had the events since the mirror's last", first - 1,
                         error);
}

/* An index is passed only when all of its events are stored. */
static void pass_events(const Pending *pending, bool ends_batch)
{
    Copy *copy = pending->copy;
    Progress *progress = &copy->progress;
    JS_EACH_ITEM (pending->events, event) {
        const int64_t index = js_int(event.value, "Index");
        TableProgress *table = &progress->tables[table_of(event.value)];
        progress_pass(progress, index, is_removal(copy, event.value) || !copy->has_one_stream);
        table->announced = MAX(table->announced, index);
        if (index >= progress->tables[TABLE_JOBS].floor || is_news(copy, event.value))
            touch_owner(copy, event.value);
    }
    for (TableId id = TABLE_ALLOCS; ends_batch && id <= TABLE_DEPLOYMENTS; id++)
        progress_raise_to_announced(progress, id);
}

/* One transaction, so that a watcher sees the records and their index together. */
static bool store_pending(Pending *pending, bool ends_batch, GError **error)
{
    Copy *copy = pending->copy;
    if (!check_namespaces(pending, error) || !check_continuity(pending, error))
        return false;
    if (!js_length(pending->events) && !pending->has_begun_batch)
        return true;
    g_autoptr(GPtrArray) allocs = news_of(pending, TABLE_ALLOCS);
    if (!keep_versions(pending, error) || !plans_add_jobs(copy, allocs, error))
        return false;
    pass_events(pending, ends_batch);

    g_autoptr(DbTransaction) transaction = db_begin(copy->db, DB_WRITE, error);
    for (TableId id = TABLE_ALLOCS; transaction && id <= TABLE_DEPLOYMENTS; id++)
        if (!store_table(pending, id, error))
            return false;
    if (!transaction ||
        !db_perform(copy->db, "api.mirror_log_events",
                    DB_ARGS(js_text(pending->heads), pending->lines->str, DB_BOOL(ends_batch)),
                    error) ||
        !progress_save(&copy->progress, copy->db, ends_batch && copy->has_one_stream, error) ||
        !db_commit(transaction, error))
        return false;

    pending->has_begun_batch = !ends_batch;
    json_object_array_del_idx(pending->events, 0, js_length(pending->events));
    json_object_array_del_idx(pending->heads, 0, js_length(pending->heads));
    g_string_truncate(pending->lines, 0);
    return true;
}

static Json *head_of(const Json *event)
{
    Json *head = json_object_new_object();
    js_set_int(head, "index", js_int(event, "Index"));
    js_set_string(head, "topic", js_string(event, "Topic"));
    js_set_string(head, "type", js_string(event, "Type"));
    js_set_string(head, "namespace", js_string(event, "Namespace"));
    Json *keys = js_set(head, "keys", json_object_new_array());
    const char *own_key = js_string(event, "Key");
    js_append(keys,
              json_object_new_string(*own_key ? own_key : js_string(subject_of(event), "ID")));
    JS_EACH_ITEM (js_member(event, "FilterKeys"), key)
        if (js_as_string(key.value))
            js_append(keys, json_object_get(key.value));
    return head;
}

static bool has_room(const Pending *pending, size_t size)
{
    return js_length(pending->events) < STEP_ROWS && pending->lines->len + size <= STEP_BYTES;
}

static bool take_event(Pending *pending, Json *event, GError **error)
{
    const TableId id = table_of(event);
    if (id == TABLE_COUNT || js_int(event, "Index") < MAX(pending->copy->resumes_at, 1)) {
        pending->copy->is_unproven &= id == TABLE_COUNT;
        return true;
    }
    store_drop_secrets(id, subject_of(event));

    const char *text = js_text(event);
    if (js_length(pending->events) && !has_room(pending, strlen(text))) {
        const Json *last = js_item(pending->events, js_length(pending->events) - 1);
        if (!store_pending(pending, js_int(last, "Index") != js_int(event, "Index"), error))
            return false;
    }
    if (pending->lines->len)
        g_string_append_c(pending->lines, '\n');
    g_string_append(pending->lines, text);
    js_append(pending->heads, head_of(event));
    js_append(pending->events, json_object_get(event));

    /* An event has the type of the write that it is part of, and shows a deleted record as it was.
     */
    if (id == TABLE_SERVICES && js_int(subject_of(event), "ModifyIndex") < js_int(event, "Index"))
        js_set_string(event, "Type", "ServiceDeregistration");
    return true;
}

/* Takes a line, or one event of a line that was too large to parse whole. The splitter would pass
 * over ERR_INVALID, which is for a record's own fault. */
static bool take_record(Json *record, void *pending, GError **error)
{
    bool is_taken = !js_has(record, "Topic") || take_event(pending, record, error);
    JS_EACH_ITEM (js_member(record, "Events"), event)
        is_taken = is_taken && take_event(pending, event.value, error);
    if (!is_taken && error_status(*error) == ERR_INVALID)
        (*error)->code = ERR_INTERNAL;
    return is_taken;
}

static void lose(const char *cause, void *pending)
{
    ((Pending *)pending)->has_lost = true;
    nomad_leave_out(cause, NULL);
}

static bool take_line(Pending *pending, const FeedLine *line, GError **error)
{
    if (!line->text) {
        lose("a line of the event stream is over the limit of " G_STRINGIFY(
                 SPLITTER_MAX_RECORD_MIB) " MiB",
             pending);
        return true;
    }

    /* Nomad ends a stream with a line of plain text that says why. */
    if (g_ascii_isalpha(*line->text->str))
        return true;
    g_autoptr(Splitter) splitter = splitter_new(take_record, pending);
    splitter_skip_bad_records(splitter, lose);
    g_autoptr(GError) failure = NULL;
    if (splitter_feed(splitter, line->text->str, line->text->len, &failure) &&
        splitter_finish(splitter, &failure))
        return true;
    if (error_status(failure) != ERR_INVALID)
        return fail(error, error_status(failure), "%s", failure->message);
    lose(failure->message, pending);
    return true;
}

bool events_follow(Copy *copy, int64_t patience, GError **error)
{
    g_autoptr(Json) events = json_object_new_array();
    g_autoptr(Json) heads = json_object_new_array();
    g_autoptr(GString) lines = g_string_new(NULL);
    Pending pending = {copy, events, heads, lines};
    for (size_t bytes = 0; bytes < STEP_BYTES && has_room(&pending, 0); patience = 0) {
        g_autoptr(FeedLine) line = feed_next(copy->feed, patience);
        if (!line)
            break;
        if (!take_line(&pending, line, error))
            return false;
        bytes += line->text ? line->text->len : 0;
    }
    return store_pending(&pending, true, error);
}

#include "agent/uplink/reporter.h"

#include "agent/uplink/retry_log.h"
#include "agent/uplink/uplink.h"

enum { MOST_ALLOCATIONS = 200, ENOUGH_BYTES = 1 << 20, GATHER_MILLISECONDS = 2 };

#define MOST_PAUSE_AFTER_REFUSAL (5 * SECOND)

typedef struct {
    Id id;
    Json *json; /* owned */
    int64_t revision;
} Report;

/* What the reporter has of one allocation. */
typedef struct {
    Report waiting;  /* its `json` is NULL once the server has it */
    bool is_suspect; /* it was in a call that was refused, and is now sent alone */
    int64_t due;     /* for a suspect */
    size_t left_out; /* how many of the dispensable members */
    RetryLog retries;
} Entry;

struct Reporter {
    const Agent *agent;
    ReportTaken taken;
    void *data;
    GHashTable *entries; /* by id */
    uv_timer_t timer;
    RetryLog outage;
    bool was_alone; /* the last call was for a suspect, so the others have the next turn */
    GArray *sent;   /* of Report: those in the call that is under way */

    /* The thread's, during a call. */
    Uplink *uplink;
    GString *body;
    GError *error;
};

/* What a report leaves out after each refusal of its content, so that its status still arrives. */
static const char *const dispensable[] = {"Services", "TaskStates"};

static void schedule(Reporter *reporter);

static void send_body(void *data)
{
    Reporter *reporter = data;
    json_object_put(uplink_call(reporter->uplink, (UplinkCall){"updates", reporter->body->str},
                                &reporter->error));
}

static void note_refusal(Entry *entry, const GError *error, bool was_alone)
{
    entry->is_suspect = true;
    if (!was_alone)
        return;
    retry_log_failure(&entry->retries, error);
    entry->due = clock_steady() + backoff_after(entry->retries.failures, MOST_PAUSE_AFTER_REFUSAL);
    if (error_status(error) == ERR_INVALID || error_status(error) == ERR_TOO_LARGE)
        entry->left_out = MIN(entry->left_out + 1, G_N_ELEMENTS(dispensable));
}

static void note_taken(const Reporter *reporter, Entry *entry, const Report *report)
{
    if (entry->waiting.json == report->json)
        g_clear_pointer(&entry->waiting.json, json_object_put);
    if (!entry->left_out) {
        retry_log_success(&entry->retries);
        entry->is_suspect = false;
    }
    entry->left_out = 0;
    reporter->taken(reporter->data, &report->id, report->json, report->revision);
}

static void on_sent(void *data)
{
    Reporter *reporter = data;
    g_autoptr(GError) error = g_steal_pointer(&reporter->error);
    const bool is_out = error && uplink_is_out(error);
    if (!is_out)
        retry_log_success(&reporter->outage);
    else if (!reporter->agent->is_stopping)
        retry_log_failure(&reporter->outage, error);

    for (guint i = 0; i < reporter->sent->len; i++) {
        const Report *report = &g_array_index(reporter->sent, Report, i);
        Entry *entry = is_out ? NULL : g_hash_table_lookup(reporter->entries, report->id.text);
        if (entry && error)
            note_refusal(entry, error, reporter->sent->len == 1);
        else if (entry)
            note_taken(reporter, entry, report);
        json_object_put(report->json);
    }
    g_array_set_size(reporter->sent, 0);
    schedule(reporter);
}

static bool has_room(const Reporter *reporter)
{
    return reporter->sent->len < MOST_ALLOCATIONS && reporter->body->len < ENOUGH_BYTES;
}

static void add(Reporter *reporter, const Entry *entry)
{
    Json *whole = json_object_get(entry->waiting.json);
    g_autoptr(Json) kept = entry->left_out ? js_copy(whole) : json_object_get(whole);
    for (size_t i = 0; i < G_N_ELEMENTS(dispensable) && i < entry->left_out; i++)
        js_remove(kept, dispensable[i]);
    g_string_append_printf(reporter->body, "%s%s", reporter->sent->len ? "," : "", js_text(kept));
    g_array_append_val(reporter->sent, entry->waiting);
}

/* Of the suspects with a report waiting, the one that is due first; or NULL. */
static const Entry *find_suspect(const Reporter *reporter)
{
    const Entry *first = NULL;
    GHashTableIter each;
    g_hash_table_iter_init(&each, reporter->entries);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        const Entry *entry = value;
        if (entry->is_suspect && entry->waiting.json && (!first || entry->due < first->due))
            first = entry;
    }
    return first;
}

static void add_unsuspected(Reporter *reporter)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, reporter->entries);
    for (void *value; has_room(reporter) && g_hash_table_iter_next(&each, NULL, &value);) {
        const Entry *entry = value;
        if (!entry->is_suspect && entry->waiting.json)
            add(reporter, entry);
    }
}

static void on_due(uv_timer_t *timer)
{
    Reporter *reporter = timer->data;
    const Entry *suspect = find_suspect(reporter);
    const int64_t wait = suspect ? suspect->due - clock_steady() : INT64_MAX;
    g_string_assign(reporter->body, "{\"Allocs\":[");
    if (wait > 0 || reporter->was_alone)
        add_unsuspected(reporter);
    if ((reporter->was_alone = wait <= 0 && !reporter->sent->len))
        add(reporter, suspect);
    g_string_append(reporter->body, "]}");

    if (reporter->sent->len)
        mailbox_spawn(reporter->agent->mailbox, send_body, on_sent, reporter);
    else if (suspect)
        uv_timer_start(timer, on_due, (uint64_t)(wait / MILLISECOND + 1), 0);
}

static void schedule(Reporter *reporter)
{
    const int failures = reporter->outage.failures;
    const uint64_t pause =
        failures ? (uint64_t)(backoff_after(failures, UPLINK_MOST_PAUSE) / MILLISECOND)
                 : GATHER_MILLISECONDS;
    if (reporter->agent->is_stopping || reporter->sent->len ||
        (uv_is_active((uv_handle_t *)&reporter->timer) &&
         uv_timer_get_due_in(&reporter->timer) <= pause))
        return;
    uv_timer_start(&reporter->timer, on_due, pause, 0);
}

void reporter_submit(Reporter *reporter, const Id *id, Json *report, int64_t revision)
{
    Entry *entry = g_hash_table_lookup(reporter->entries, id->text);
    if (!entry) {
        entry = g_new(Entry, 1);
        *entry = (Entry){.waiting.id = *id,
                         .retries = {"the server refuses a report; trying on",
                                     "the server takes a report again", entry->waiting.id.text}};
        g_hash_table_insert(reporter->entries, entry->waiting.id.text, entry);
    }
    json_object_put(entry->waiting.json);
    entry->waiting.json = json_object_get(report);
    entry->waiting.revision = revision;
    schedule(reporter);
}

void reporter_forget(Reporter *reporter, const Id *id)
{
    g_hash_table_remove(reporter->entries, id->text);
}

bool reporter_was_refused(const Reporter *reporter, const Id *id)
{
    const Entry *entry = g_hash_table_lookup(reporter->entries, id->text);
    return entry && entry->is_suspect;
}

static void free_entry(void *data)
{
    Entry *entry = data;
    json_object_put(entry->waiting.json);
    g_free(entry);
}

Reporter *reporter_new(const Agent *agent, ReportTaken taken, void *data)
{
    Reporter *reporter = g_new(Reporter, 1);
    *reporter = (Reporter){
        .agent = agent,
        .taken = taken,
        .data = data,
        .entries = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_entry),
        .outage = {"cannot report to the server; trying on", "reporting to the server again"},
        .sent = g_array_new(FALSE, FALSE, sizeof(Report)),
        .uplink = uplink_new(agent, agent->stopping),
        .body = g_string_new(NULL)};
    uv_timer_init(agent->loop, &reporter->timer);
    reporter->timer.data = reporter;
    return reporter;
}

void reporter_close(Reporter *reporter)
{
    uv_close((uv_handle_t *)&reporter->timer, NULL);
}

void reporter_free(Reporter *reporter)
{
    g_hash_table_unref(reporter->entries);
    g_array_unref(reporter->sent);
    uplink_free(reporter->uplink);
    g_string_free(reporter->body, TRUE);
    g_free(reporter);
}

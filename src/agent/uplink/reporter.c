#include "agent/uplink/reporter.h"

#include "agent/alloc/allocation.h"
#include "agent/uplink/uplink.h"

enum { MOST_ALLOCATIONS = 200, ENOUGH_BYTES = 1 << 20, GATHER_MILLISECONDS = 2 };

#define MOST_PAUSE_AFTER_REFUSAL (5 * SECOND)

typedef struct {
    Id id;
    int64_t revision;
} Sent;

struct Reporter {
    Agent *agent;
    uv_timer_t timer;
    RetryLog outage;
    bool was_alone; /* the last call was for a suspect, so the others have the next turn */

    /* The thread's, while `sent` has entries. */
    GArray *sent;
    Uplink *uplink;
    GString *body;
    GError *error;
};

static void send_body(void *data)
{
    Reporter *reporter = data;
    json_object_put(uplink_call(reporter->uplink, (UplinkCall){"updates", reporter->body->str},
                                &reporter->error));
}

/* What a report leaves out after each refusal of its content, so that its status still arrives. */
static const char *const dispensable[] = {"Services", "TaskStates"};

static void note_refusal(Allocation *allocation, const GError *error, bool was_alone)
{
    Refusal *refusal = &allocation->refusal;
    refusal->is_suspect = true;
    if (!was_alone)
        return;
    retry_log_failure(&refusal->retries, error);
    refusal->due =
        clock_steady() + backoff_after(refusal->retries.failures, MOST_PAUSE_AFTER_REFUSAL);
    if (error_status(error) == ERR_INVALID || error_status(error) == ERR_TOO_LARGE)
        refusal->left_out = MIN(refusal->left_out + 1, G_N_ELEMENTS(dispensable));
}

static void note_taken(Allocation *allocation, int64_t revision)
{
    Refusal *refusal = &allocation->refusal;
    allocation_note_reported(allocation, revision);
    if (!refusal->left_out) {
        retry_log_success(&refusal->retries);
        refusal->is_suspect = false;
    }
    refusal->left_out = 0;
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

    for (guint i = 0; i < reporter->sent->len && !is_out; i++) {
        const Sent *sent = &g_array_index(reporter->sent, Sent, i);
        Allocation *allocation = g_hash_table_lookup(reporter->agent->allocations, sent->id.text);
        if (allocation && error)
            note_refusal(allocation, error, reporter->sent->len == 1);
        else if (allocation)
            note_taken(allocation, sent->revision);
    }
    g_array_set_size(reporter->sent, 0);
    reporter_wake(reporter);
}

static bool has_room(const Reporter *reporter)
{
    return reporter->sent->len < MOST_ALLOCATIONS && reporter->body->len < ENOUGH_BYTES;
}

static void add(Reporter *reporter, Allocation *allocation)
{
    g_autoptr(Json) report = allocation_report(allocation);
    for (size_t i = 0; i < G_N_ELEMENTS(dispensable) && i < allocation->refusal.left_out; i++)
        js_remove(report, dispensable[i]);
    g_string_append_printf(reporter->body, "%s%s", reporter->sent->len ? "," : "", js_text(report));
    g_array_append_vals(reporter->sent, &(Sent){allocation->id, allocation->revision}, 1);
}

/* Of those with news, the one that is due first; or NULL. */
static Allocation *find_suspect(const Reporter *reporter)
{
    Allocation *first = NULL;
    GHashTableIter each;
    g_hash_table_iter_init(&each, reporter->agent->allocations);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        Allocation *allocation = value;
        if (allocation->refusal.is_suspect && allocation->reported != allocation->revision &&
            (!first || allocation->refusal.due < first->refusal.due))
            first = allocation;
    }
    return first;
}

static void add_unsuspected(Reporter *reporter)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, reporter->agent->allocations);
    for (void *value; has_room(reporter) && g_hash_table_iter_next(&each, NULL, &value);) {
        Allocation *allocation = value;
        if (!allocation->refusal.is_suspect && allocation->reported != allocation->revision)
            add(reporter, allocation);
    }
}

static void on_due(uv_timer_t *timer)
{
    Reporter *reporter = timer->data;
    Allocation *suspect = find_suspect(reporter);
    const int64_t wait = suspect ? suspect->refusal.due - clock_steady() : INT64_MAX;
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

void reporter_wake(Reporter *reporter)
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

void reporter_repeat_all(Reporter *reporter)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, reporter->agent->allocations);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);)
        ((Allocation *)value)->reported = -1;
    reporter_wake(reporter);
}

Reporter *reporter_new(Agent *agent)
{
    Reporter *reporter = g_new(Reporter, 1);
    *reporter = (Reporter){
        .agent = agent,
        .outage = {"cannot report to the server; trying on", "reporting to the server again"},
        .sent = g_array_new(FALSE, FALSE, sizeof(Sent)),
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
    g_array_unref(reporter->sent);
    uplink_free(reporter->uplink);
    g_string_free(reporter->body, TRUE);
    g_free(reporter);
}

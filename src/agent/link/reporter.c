#include "agent/link/reporter.h"

#include "agent/link/uplink.h"
#include "agent/run/allocation.h"
#include "base/log.h"

enum { MOST_ALLOCATIONS = 200, ENOUGH_BYTES = 1 << 20, GATHER_MILLISECONDS = 2 };

typedef struct {
    Id id;
    int64_t revision;
} Sent;

struct Reporter {
    Agent *agent;
    uv_timer_t timer;
    int failures;
    bool one_by_one; /* to find the report that the server refuses */

    /* The thread's, while `sent` has entries. */
    GArray *sent;
    Uplink *uplink;
    GString *body;
    GError *error;
};

static void send_body(void *data)
{
    Reporter *reporter = data;
    json_object_put(
        uplink_ask(reporter->uplink, (Question){"updates", reporter->body->str}, &reporter->error));
}

static void on_sent(void *data)
{
    Reporter *reporter = data;
    g_autoptr(GError) error = g_steal_pointer(&reporter->error);
    const bool refused =
        error && (error_status(error) == ERR_INVALID || error_status(error) == ERR_TOO_LARGE);
    const bool hopeless = refused && reporter->sent->len == 1;
    for (guint i = 0; i < reporter->sent->len && (!error || hopeless); i++) {
        const Sent *sent = &g_array_index(reporter->sent, Sent, i);
        Allocation *allocation = g_hash_table_lookup(reporter->agent->allocations, sent->id.text);
        if (hopeless)
            log_error("the server refuses a report", "alloc", sent->id.text, "cause",
                      error->message);
        if (allocation)
            allocation_note_reported(allocation, sent->revision);
    }
    reporter->one_by_one = !hopeless && (refused || reporter->one_by_one);
    reporter->failures = error && !refused ? reporter->failures + 1 : 0;
    g_array_set_size(reporter->sent, 0);
    reporter_stir(reporter);
}

static bool has_room(const Reporter *reporter)
{
    return reporter->sent->len < (reporter->one_by_one ? 1 : MOST_ALLOCATIONS) &&
           reporter->body->len < ENOUGH_BYTES;
}

static void on_due(uv_timer_t *timer)
{
    Reporter *reporter = timer->data;
    g_string_assign(reporter->body, "{\"Allocs\":[");
    GHashTableIter each;
    g_hash_table_iter_init(&each, reporter->agent->allocations);
    for (void *value; has_room(reporter) && g_hash_table_iter_next(&each, NULL, &value);) {
        Allocation *allocation = value;
        if (allocation->reported == allocation->revision)
            continue;
        g_autoptr(Json) report = allocation_report(allocation);
        g_string_append_printf(reporter->body, "%s%s", reporter->sent->len ? "," : "",
                               js_text(report));
        g_array_append_vals(reporter->sent, &(Sent){allocation->id, allocation->revision}, 1);
    }
    g_string_append(reporter->body, "]}");
    if (reporter->sent->len)
        mailbox_spawn(reporter->agent->mailbox, send_body, on_sent, reporter);
    else
        reporter->one_by_one = false;
}

void reporter_stir(Reporter *reporter)
{
    if (reporter->agent->is_stopping || reporter->sent->len ||
        uv_is_active((uv_handle_t *)&reporter->timer))
        return;
    const int64_t pause = reporter->failures
                              ? backoff_after(reporter->failures, UPLINK_MOST_PAUSE) / MILLISECOND
                              : GATHER_MILLISECONDS;
    uv_timer_start(&reporter->timer, on_due, (uint64_t)pause, 0);
}

Reporter *reporter_new(Agent *agent)
{
    Reporter *reporter = g_new(Reporter, 1);
    *reporter = (Reporter){.agent = agent,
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

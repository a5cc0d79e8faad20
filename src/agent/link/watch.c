#include "agent/link/watch.h"

#include "agent/link/uplink.h"
#include "agent/roster.h"

#include <inttypes.h>

enum { WAIT_SECONDS = 30, BATCH = 50 };

typedef struct {
    Agent *agent;
    Json *changed, *ids;
} News;

static void tell(void *data)
{
    News *news = data;
    roster_update(news->agent, news->changed, news->ids);
    /* The allocations now share parts of it, so it must end on their thread. */
    g_clear_pointer(&news->changed, json_object_put);
}

static bool fetch_batch(Uplink *uplink, GString *ids, Json *changed, GError **error)
{
    g_autofree char *path = g_strconcat("batch?ids=", ids->str, NULL);
    g_autoptr(Json) batch = uplink_ask(uplink, (Question){path}, error);
    JS_EACH_ITEM (batch, record)
        if (record.value)
            js_append(changed, json_object_get(record.value));
    g_string_truncate(ids, 0);
    return batch != NULL;
}

/* An index may also go back, after a restore. */
static Json *fetch_changed(Uplink *uplink, const Json *ids, const Json *known, GError **error)
{
    g_autoptr(Json) changed = json_object_new_array();
    g_autoptr(GString) wanted = g_string_new(NULL);
    JS_EACH_MEMBER (ids, entry) {
        if (js_int(known, entry.name) != js_int(ids, entry.name))
            g_string_append_printf(wanted, "%s%s", wanted->len ? "," : "", entry.name);
        if (wanted->len > (size_t)BATCH * ID_LENGTH && !fetch_batch(uplink, wanted, changed, error))
            return NULL;
    }
    return !wanted->len || fetch_batch(uplink, wanted, changed, error) ? g_steal_pointer(&changed)
                                                                       : NULL;
}

static void follow(void *data)
{
    Agent *agent = data;
    g_autoptr(Uplink) uplink = uplink_new(agent, agent->stopping);
    g_autoptr(Json) known = NULL;
    int64_t index = 0;
    for (int failures = 0; cancel_pause(
             agent->stopping, failures ? backoff_after(failures, UPLINK_MOST_PAUSE) : 0);) {
        g_autofree char *path = g_strdup_printf("allocations?index=%" PRId64 "&wait=%ds",
                                                failures ? 0 : index, WAIT_SECONDS);
        g_autoptr(Json) ids = uplink_ask(
            uplink, (Question){path, .timeout = (WAIT_SECONDS + 15) * SECOND, .index = &index},
            NULL);
        const bool is_new = js_is_object(ids) && !json_object_equal(ids, known);
        News news = {agent, is_new ? fetch_changed(uplink, ids, known, NULL) : NULL, ids};
        failures = !js_is_object(ids) || (is_new && !news.changed) ? failures + 1 : 0;
        if (news.changed) {
            mailbox_call(agent->mailbox, tell, &news);
            json_object_put(known);
            known = g_steal_pointer(&ids);
        }
    }
}

void watch_start(Agent *agent)
{
    mailbox_spawn(agent->mailbox, follow, NULL, agent);
}

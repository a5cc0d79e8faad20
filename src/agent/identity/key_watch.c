#include "agent/identity/key_watch.h"

#include "agent/uplink/uplink.h"
#include "base/log.h"

#include <inttypes.h>

enum { WAIT_SECONDS = 60 };

typedef struct {
    const Agent *agent;
    KeyWatchPorts ports;
    Json *keys; /* during a check: those that are held, and at its end those that are gone */
} KeyWatch;

static void gather(void *data)
{
    const KeyWatch *watch = data;
    watch->ports.add_held(watch->ports.data, watch->keys);
}

static void tell(void *data)
{
    const KeyWatch *watch = data;
    watch->ports.on_checked(watch->ports.data, watch->keys);
}

/* The held keys are gathered before the server is asked. So a key that its answer lacks was
 * removed, and is not merely newer than the answer. */
static bool check(KeyWatch *watch, Uplink *uplink, int64_t *index, GError **error)
{
    g_autoptr(Json) keys = watch->keys = json_object_new_object();
    mailbox_call(watch->agent->mailbox, gather, watch);
    g_autoptr(Json) ids = uplink_call(uplink, (UplinkCall){"keys", .index = index}, error);
    if (!js_is_array(ids))
        return ids && fail(error, ERR_UNAVAILABLE, "the reply is no list of keys");
    JS_EACH_ITEM (ids, id)
        if (js_as_string(id.value))
            js_remove(keys, js_as_string(id.value));
    mailbox_call(watch->agent->mailbox, tell, watch);
    return true;
}

static bool await_change(Uplink *uplink, int64_t index, GError **error)
{
    g_autofree char *path = g_strdup_printf("keys?index=%" PRId64 "&wait=%ds", index, WAIT_SECONDS);
    g_autoptr(Json) ids =
        uplink_call(uplink, (UplinkCall){path, .timeout = (WAIT_SECONDS + 15) * SECOND}, error);
    return ids != NULL;
}

static void follow(void *data)
{
    KeyWatch *watch = data;
    const Cancel *stopping = watch->agent->stopping;
    g_autoptr(Uplink) uplink = uplink_new(watch->agent, stopping);
    for (int failures = 0;
         cancel_pause(stopping, failures ? backoff_after(failures, UPLINK_MOST_PAUSE) : 0);) {
        g_autoptr(GError) error = NULL;
        int64_t index = 0;
        if (check(watch, uplink, &index, &error) && await_change(uplink, index, &error))
            failures = 0;
        else if (!failures++ && !cancel_is_raised(stopping))
            log_warn("cannot watch the signing keys; trying on", "cause", error->message);
    }
}

void key_watch_start(const Agent *agent, KeyWatchPorts ports)
{
    KeyWatch *watch = g_new(KeyWatch, 1);
    *watch = (KeyWatch){agent, ports};
    mailbox_spawn(agent->mailbox, follow, g_free, watch);
}

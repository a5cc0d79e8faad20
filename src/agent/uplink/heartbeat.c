#include "agent/uplink/heartbeat.h"

#include "agent/uplink/retry_log.h"
#include "agent/uplink/uplink.h"

enum { BEATS_IN_TTL = 5 };

typedef struct {
    const Agent *agent;
    Secret *description;
    HeartbeatPorts ports; /* `on_registration` is NULL once it is called */
    GError *refusal;
} Heartbeat;

static void tell_registration(void *data)
{
    Heartbeat *heartbeat = data;
    g_steal_pointer (&heartbeat->ports.on_registration)(heartbeat->ports.data, heartbeat->refusal);
}

/* A node that the server knows needs no token. */
static Json *register_node(const Heartbeat *heartbeat, Uplink *uplink, GError **error)
{
    g_autoptr(GError) failure = NULL;
    Json *terms = uplink_call(uplink, (UplinkCall){"", heartbeat->description}, &failure);
    const char *token = heartbeat->agent->options->token;
    if (!terms && error_status(failure) == ERR_DENIED)
        return uplink_call(
            uplink,
            (UplinkCall){"/v1/internal/register", heartbeat->description, token ? token : ""},
            error);
    if (!terms)
        g_propagate_error(error, g_steal_pointer(&failure));
    return terms;
}

static void keep_beating(void *data)
{
    Heartbeat *heartbeat = data;
    g_autoptr(Uplink) uplink = uplink_new(heartbeat->agent, heartbeat->agent->stopping);
    bool known = false;
    RetryLog retries = {"no contact with the server; trying on", "the server answers"};
    for (int64_t pause = 0, ttl = 0; cancel_pause(heartbeat->agent->stopping, pause);) {
        g_autoptr(GError) error = NULL;
        g_autoptr(Json) terms =
            known ? uplink_call(uplink,
                                (UplinkCall){"heartbeat", "", .timeout = MAX(ttl / 3, SECOND)},
                                &error)
                  : register_node(heartbeat, uplink, &error);
        if (terms) {
            if (retries.failures)
                mailbox_call(heartbeat->agent->mailbox, heartbeat->ports.on_reconnection,
                             heartbeat->ports.data);
            retry_log_success(&retries);
            known = true;
            ttl = js_int(terms, "HeartbeatTTL");
            pause = MAX(ttl, SECOND) / BEATS_IN_TTL;
        } else if (heartbeat->ports.on_registration && error_status(error) < ERR_INTERNAL) {
            fail(&heartbeat->refusal, ERR_DENIED, "the server did not register this node: %s%s",
                 error->message,
                 error_status(error) == ERR_DENIED
                     ? "; set ALLOCD_TOKEN to a token whose policy has node { policy = \"write\" }"
                     : "");
        } else {
            if (!cancel_is_raised(heartbeat->agent->stopping))
                retry_log_failure(&retries, error);
            known &= error_status(error) != ERR_DENIED;
            pause = backoff_after(retries.failures, ttl ? MIN(ttl / BEATS_IN_TTL, UPLINK_MOST_PAUSE)
                                                        : UPLINK_MOST_PAUSE);
            continue;
        }
        if (heartbeat->ports.on_registration)
            mailbox_call(heartbeat->agent->mailbox, tell_registration, heartbeat);
    }
}

static void free_heartbeat(void *data)
{
    Heartbeat *heartbeat = data;
    secret_free(heartbeat->description);
    g_clear_error(&heartbeat->refusal);
    g_free(heartbeat);
}

void heartbeat_start(const Agent *agent, HeartbeatPorts ports)
{
    g_autoptr(Json) body = json_object_new_object();
    js_set_string(js_set(body, "Node", js_copy(agent->node)), "SecretID",
                  agent->data_dir->node_secret);
    js_set_string(body, "Address", agent->address);
    Heartbeat *heartbeat = g_new(Heartbeat, 1);
    *heartbeat = (Heartbeat){agent, g_strdup(js_text(body)), ports};
    mailbox_spawn(agent->mailbox, keep_beating, free_heartbeat, heartbeat);
}

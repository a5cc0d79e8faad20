#include "agent/uplink/heartbeat.h"

#include "agent/uplink/reporter.h"
#include "agent/uplink/retry_log.h"
#include "agent/uplink/uplink.h"

enum { BEATS_IN_TTL = 5 };

typedef struct {
    const Agent *agent;
    Secret *description;
    Registered registered; /* NULL once it is called */
    void *data;
    GError *refusal;
} Presence;

static void tell(void *data)
{
    Presence *presence = data;
    g_steal_pointer (&presence->registered)(presence->data, presence->refusal);
}

/* The server may have come back from a backup. */
static void repeat_reports(void *data)
{
    reporter_repeat_all(((Presence *)data)->agent->reporter);
}

/* A node that the server knows needs no token. */
static Json *enrol(const Presence *presence, Uplink *uplink, GError **error)
{
    g_autoptr(GError) failure = NULL;
    Json *terms = uplink_ask(uplink, (Question){"", presence->description}, &failure);
    const char *token = presence->agent->options->token;
    if (!terms && error_status(failure) == ERR_DENIED)
        return uplink_ask(
            uplink, (Question){"/v1/internal/register", presence->description, token ? token : ""},
            error);
    if (!terms)
        g_propagate_error(error, g_steal_pointer(&failure));
    return terms;
}

static void keep_present(void *data)
{
    Presence *presence = data;
    g_autoptr(Uplink) uplink = uplink_new(presence->agent, presence->agent->stopping);
    bool known = false;
    Trouble trouble = {"no contact with the server; trying on", "the server answers"};
    for (int64_t pause = 0, ttl = 0; cancel_pause(presence->agent->stopping, pause);) {
        g_autoptr(GError) error = NULL;
        g_autoptr(Json) terms =
            known ? uplink_ask(uplink, (Question){"heartbeat", "", .timeout = MAX(ttl / 3, SECOND)},
                               &error)
                  : enrol(presence, uplink, &error);
        if (terms) {
            if (trouble.failures)
                mailbox_call(presence->agent->mailbox, repeat_reports, presence);
            trouble_end(&trouble);
            known = true;
            ttl = js_int(terms, "HeartbeatTTL");
            pause = MAX(ttl, SECOND) / BEATS_IN_TTL;
        } else if (presence->registered && error_status(error) < ERR_INTERNAL) {
            fail(&presence->refusal, ERR_DENIED, "the server did not register this node: %s%s",
                 error->message,
                 error_status(error) == ERR_DENIED
                     ? "; set ALLOCD_TOKEN to a token whose policy has node { policy = \"write\" }"
                     : "");
        } else {
            if (!cancel_is_raised(presence->agent->stopping))
                trouble_note(&trouble, error);
            known &= error_status(error) != ERR_DENIED;
            pause = backoff_after(trouble.failures, ttl ? MIN(ttl / BEATS_IN_TTL, UPLINK_MOST_PAUSE)
                                                        : UPLINK_MOST_PAUSE);
            continue;
        }
        if (presence->registered)
            mailbox_call(presence->agent->mailbox, tell, presence);
    }
}

static void free_presence(void *data)
{
    Presence *presence = data;
    secret_free(presence->description);
    g_clear_error(&presence->refusal);
    g_free(presence);
}

void presence_start(Agent *agent, Registered registered, void *data)
{
    g_autoptr(Json) body = json_object_new_object();
    js_set_string(js_set(body, "Node", js_copy(agent->node)), "SecretID", agent->home->node_secret);
    js_set_string(body, "Address", agent->address);
    Presence *presence = g_new(Presence, 1);
    *presence = (Presence){agent, g_strdup(js_text(body)), registered, data};
    mailbox_spawn(agent->mailbox, keep_present, free_presence, presence);
}

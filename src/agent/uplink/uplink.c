#include "agent/uplink/uplink.h"

struct Uplink {
    const Agent *agent;
    HttpClient *client;
};

Uplink *uplink_new(const Agent *agent, const Cancel *cancel)
{
    Uplink *uplink = g_new(Uplink, 1);
    *uplink = (Uplink){agent, client_new(&agent->options->tls, cancel)};
    return uplink;
}

void uplink_free(Uplink *uplink)
{
    client_free(uplink->client);
    g_free(uplink);
}

Fetched *uplink_fetch(Uplink *uplink, Question question, Fetch fetch, GError **error)
{
    const Home *home = uplink->agent->home;
    const char *server = uplink->agent->options->server;
    g_autofree char *url = g_str_has_prefix(question.path, "/v1/")
                               ? g_build_path("/", server, question.path, NULL)
                               : g_build_path("/", server, "v1/internal/node", home->node_id.text,
                                              question.path, NULL);
    g_autoptr(Secret) header =
        g_strconcat("X-Nomad-Token: ", question.token ? question.token : home->node_secret, NULL);
    fetch.url = url;
    fetch.headers = (const char *[]){header, NULL};
    fetch.method = question.body ? "PUT" : NULL;
    fetch.body = question.body;
    return client_fetch(uplink->client, &fetch, error);
}

Json *uplink_ask(Uplink *uplink, Question question, GError **error)
{
    g_autoptr(Fetched) reply =
        uplink_fetch(uplink, question,
                     (Fetch){.timeout = question.timeout ? question.timeout : 15 * SECOND}, error);
    if (reply && question.index)
        *question.index = fetched_index(reply);
    return reply ? fetched_json(reply, error) : NULL;
}

bool uplink_is_out(const GError *error)
{
    return error_status(error) > ERR_INTERNAL || error_status(error) == ERR_TOO_MANY;
}

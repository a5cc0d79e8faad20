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

Fetched *uplink_fetch(Uplink *uplink, UplinkCall call, Fetch fetch, GError **error)
{
    const DataDir *data_dir = uplink->agent->data_dir;
    const char *server = uplink->agent->options->server;
    g_autofree char *url = g_str_has_prefix(call.path, "/v1/")
                               ? g_build_path("/", server, call.path, NULL)
                               : g_build_path("/", server, "v1/internal/node",
                                              data_dir->node_id.text, call.path, NULL);
    g_autoptr(Secret) header =
        g_strconcat("X-Nomad-Token: ", call.token ? call.token : data_dir->node_secret, NULL);
    fetch.url = url;
    fetch.headers = (const char *[]){header, NULL};
    fetch.method = call.body ? "PUT" : NULL;
    fetch.body = call.body;
    return client_fetch(uplink->client, &fetch, error);
}

Json *uplink_call(Uplink *uplink, UplinkCall call, GError **error)
{
    g_autoptr(Fetched) reply = uplink_fetch(
        uplink, call, (Fetch){.timeout = call.timeout ? call.timeout : 15 * SECOND}, error);
    if (reply && call.index)
        *call.index = fetched_index(reply);
    return reply ? fetched_json(reply, error) : NULL;
}

bool uplink_is_out(const GError *error)
{
    return error_status(error) > ERR_INTERNAL || error_status(error) == ERR_TOO_MANY;
}

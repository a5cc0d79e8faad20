#include "agent/http/server.h"

#include "agent/http/response.h"
#include "agent/http/routes/routes.h"
#include "http/uri.h"
#include "model/identity/node_grant.h"
#include "model/task/task_env.h"

#include <errno.h>
#include <microhttpd.h>
#include <string.h>

enum { MOST_CONNECTIONS = 1024, MOST_SESSIONS = 128, MOST_UNAUTHORIZED = 32 };
enum { HEAD_SECONDS = 5, CONNECTION_MEMORY = 256 << 10, MAX_PEM_BYTES = 1 << 20 };

typedef struct {
    Agent *agent;
    AllocSet *allocations;
    struct MHD_Daemon *daemon;
    Secret *key;
    char *certificate;

    GMutex lock;
    GCond session_ended;
    GHashTable *nonces; /* of the grants that were used and have not expired, to their expiry */
    int64_t swept_at;
    int sessions[2]; /* open exec sessions: authorized ones, and the others */
} Server;

/* The server's state for one request, from its first line to the end of its response. */
typedef struct {
    Server *server;
    char *uri;
    bool has_head;
    AgentRequest *request;
    int *slot; /* for an exec: the member of `sessions` that counts it */
} Exchange;

static const struct {
    const char *action;
    AgentHandler handler;
} actions[] = {{"stats", serve_stats},   {"checks", serve_checks}, {"restart", serve_restart},
               {"signal", serve_signal}, {"gc", serve_gc},         {"snapshot", serve_snapshot},
               {"ls", serve_ls},         {"stat", serve_stat},     {"cat", serve_cat},
               {"readat", serve_readat}, {"stream", serve_stream}, {"logs", serve_logs}};

static gboolean has_expired(G_GNUC_UNUSED void *nonce, void *expiry, void *now)
{
    return *(int64_t *)expiry < *(int64_t *)now;
}

static bool spend_nonce(Server *server, const Grant *grant, GError **error)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);
    int64_t now = clock_now();
    const int64_t expiry = grant->expires;
    if (now > server->swept_at + GRANT_LIFE) {
        g_hash_table_foreach_remove(server->nonces, has_expired, &now);
        server->swept_at = now;
    }
    return g_hash_table_insert(server->nonces, g_strdup(grant->nonce),
                               g_memdup2(&expiry, sizeof expiry)) ||
           fail(error, ERR_DENIED, "Permission denied: the grant has been used");
}

static bool admit(Exchange *exchange, struct MHD_Connection *connection, GError **error)
{
    Agent *agent = exchange->server->agent;
    const char *header = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "X-Node-Grant");
    g_autoptr(Grant) grant =
        grant_verify(header, exchange->uri, agent->data_dir->node_secret, clock_now(), error);
    if (!grant || !spend_nonce(exchange->server, grant, error))
        return false;
    g_autofree char *uri = g_strconcat("REQUEST_URI=", exchange->uri, NULL);
    Request *http = request_new((char *[]){uri, NULL}, NULL, error);
    if (http)
        exchange->request =
            agent_request_new(agent, exchange->server->allocations, http, g_steal_pointer(&grant));
    return http != NULL;
}

static void release_slot(Exchange *exchange)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&exchange->server->lock);
    if (exchange->slot)
        --*exchange->slot;
    exchange->slot = NULL;
    g_cond_broadcast(&exchange->server->session_ended);
}

static void free_exchange(Exchange *exchange)
{
    release_slot(exchange);
    g_clear_pointer(&exchange->request, agent_request_free);
    g_free(exchange->uri);
    g_free(exchange);
}

/* An exec that is refused, or has yet to show its token, counts against a limit of its own, so that
 * such callers cannot use up the sessions of those who are allowed. */
static bool acquire_slot(Exchange *exchange, GError **error)
{
    Server *server = exchange->server;
    const Grant *grant = exchange->request->grant;
    const bool is_unauthorized = grant->refusal.code || grant->awaits_token;
    const int most = is_unauthorized ? MOST_UNAUTHORIZED : MOST_SESSIONS;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);
    if (server->sessions[is_unauthorized] >= most || cancel_is_raised(server->agent->stopping))
        return fail(error, ERR_UNAVAILABLE, "this node is at its limit of %d exec sessions", most);
    exchange->slot = &server->sessions[is_unauthorized];
    ++*exchange->slot;
    return true;
}

/* The session runs on the connection's own thread, and speaks TLS itself: libmicrohttpd 0.9.75
 * would carry it in records of four bytes. */
static void on_upgraded(G_GNUC_UNUSED void *data, struct MHD_Connection *connection, void *context,
                        const char *early, size_t size, G_GNUC_UNUSED MHD_socket relayed,
                        struct MHD_UpgradeResponseHandle *upgrade)
{
    Exchange *exchange = context;
    const Fd socket =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    void *tls =
        exchange->server->key
            ? MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session
            : NULL;
    g_autoptr(GBytes) unread = g_bytes_new(early, size);
    g_autoptr(WebSocket) websocket = websocket_new(socket, tls, unread);
    serve_exec(exchange->request, websocket);
    release_slot(exchange);
    MHD_upgrade_action(upgrade, MHD_UPGRADE_ACTION_CLOSE);
}

static struct MHD_Response *answer(Exchange *exchange, struct MHD_Connection *connection,
                                   unsigned *status, GError **error)
{
    AgentRequest *request = exchange->request;
    const char *action = request->grant->action;
    if (g_str_equal(action, "exec")) {
        *status = MHD_HTTP_SWITCHING_PROTOCOLS;
        return acquire_slot(exchange, error) ? response_for_upgrade(connection, on_upgraded, error)
                                             : NULL;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(actions); i++)
        if (g_str_equal(action, actions[i].action))
            return actions[i].handler(request, error) ? response_for_request(connection, request)
                                                      : NULL;
    fail(error, ERR_NOT_FOUND, "this agent lacks that action; upgrade it");
    return NULL;
}

static bool has_body(struct MHD_Connection *connection)
{
    const char *length =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_CONTENT_LENGTH);
    return (length && g_ascii_strtoull(length, NULL, 10) > 0) ||
           MHD_lookup_connection_value(connection, MHD_HEADER_KIND,
                                       MHD_HTTP_HEADER_TRANSFER_ENCODING);
}

/* A request with a body is refused before the body is read: a worker puts all options in the grant.
 */
static enum MHD_Result on_request(G_GNUC_UNUSED void *data, struct MHD_Connection *connection,
                                  G_GNUC_UNUSED const char *path, G_GNUC_UNUSED const char *method,
                                  G_GNUC_UNUSED const char *version, G_GNUC_UNUSED const char *body,
                                  G_GNUC_UNUSED size_t *body_size, void **context)
{
    Exchange *exchange = *context;
    g_autoptr(GError) error = NULL;
    if (has_body(connection)) {
        fail(&error, ERR_TOO_LARGE, "an agent takes no request body");
        return response_send(connection, ERR_TOO_LARGE, response_for_error(NULL, error));
    }
    if (!exchange->has_head) {
        exchange->has_head = true;
        return MHD_YES;
    }
    unsigned status = MHD_HTTP_OK;
    struct MHD_Response *response =
        admit(exchange, connection, &error) ? answer(exchange, connection, &status, &error) : NULL;
    if (!response) {
        status = (unsigned)error_status(error);
        response = response_for_error(exchange->request, error);
    }
    return response_send(connection, status, response);
}

static void *on_first_line(void *server, const char *uri,
                           G_GNUC_UNUSED struct MHD_Connection *connection)
{
    Exchange *exchange = g_new(Exchange, 1);
    *exchange = (Exchange){server, g_strdup(uri)};
    return exchange;
}

static void on_completed(G_GNUC_UNUSED void *data, G_GNUC_UNUSED struct MHD_Connection *connection,
                         void **context, G_GNUC_UNUSED enum MHD_RequestTerminationCode code)
{
    Exchange *exchange = g_steal_pointer(context);
    if (exchange && exchange->request)
        agent_request_audit(exchange->request, "the caller left");
    if (exchange)
        free_exchange(exchange);
}

static void free_server(void *data)
{
    Server *server = data;
    secret_free(server->key);
    g_free(server->certificate);
    g_hash_table_unref(server->nonces);
    g_free(server);
}

/* Waits for the agent to stop, and then for the requests to end. It has a thread of its own, since
 * those requests may still need the loop. */
static void close_when_stopping(void *data)
{
    Server *server = data;
    while (cancel_pause(server->agent->stopping, HOUR))
        continue;
    g_mutex_lock(&server->lock);
    while (server->sessions[0] || server->sessions[1])
        g_cond_wait(&server->session_ended, &server->lock);
    g_mutex_unlock(&server->lock);
    MHD_stop_daemon(server->daemon);
}

static bool load_tls(Server *server, const AgentOptions *options, GError **error)
{
    if (!options->certificate != !options->key)
        return fail(error, ERR_INVALID, "give both tls-cert and tls-key");
    if (!options->certificate)
        return uri_is_loopback(options->address) || options->allows_plain_http ||
               fail(error, ERR_INVALID,
                    "%s is not a loopback address: give --tls-cert and --tls-key, or else "
                    "--allow-plain-http",
                    options->address);
    return (server->certificate = file_read_text(options->certificate, MAX_PEM_BYTES, error)) &&
           (server->key = file_read_text(options->key, MAX_PEM_BYTES, error));
}

static bool listen_at(Server *server, const AgentOptions *options, GError **error)
{
    struct sockaddr_storage place = {0};
    const bool is_six = uv_ip4_addr(options->address, options->port, (void *)&place) != 0;
    if (is_six && uv_ip6_addr(options->address, options->port, (void *)&place) != 0)
        return fail(error, ERR_INVALID, "address must be an IP address");

    const struct MHD_OptionItem tls[] = {
        {server->key ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, server->key},
        {MHD_OPTION_HTTPS_MEM_CERT, 0, server->certificate},
        {MHD_OPTION_END}};
    errno = 0;
    server->daemon = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_ALLOW_UPGRADE |
            (is_six ? MHD_USE_IPv6 : 0) | (server->key ? MHD_USE_TLS : 0),
        (uint16_t)options->port, NULL, NULL, on_request, NULL, MHD_OPTION_SOCK_ADDR, &place,
        MHD_OPTION_URI_LOG_CALLBACK, on_first_line, server, MHD_OPTION_NOTIFY_COMPLETED,
        on_completed, NULL, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)HEAD_SECONDS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        (size_t)CONNECTION_MEMORY, MHD_OPTION_ARRAY, tls, MHD_OPTION_END);
    if (server->daemon)
        return true;
    if (server->key && errno != EADDRINUSE && errno != EADDRNOTAVAIL && errno != EACCES)
        return fail(error, ERR_INVALID, "%s and %s are not a certificate and its key, in PEM",
                    options->certificate, options->key);
    return fail_errno(error, "cannot listen on %s, port %d", options->address, options->port);
}

char *agent_server_start(Agent *agent, AllocSet *allocations, GError **error)
{
    Server *server = g_new(Server, 1);
    *server = (Server){agent, allocations,
                       .nonces = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    if (!load_tls(server, agent->options, error) || !listen_at(server, agent->options, error)) {
        free_server(server);
        return NULL;
    }
    g_autofree char *address =
        address_with_port(agent->options->address,
                          MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_BIND_PORT)->port);
    mailbox_spawn(agent->mailbox, close_when_stopping, free_server, server);
    return g_strconcat(server->key ? "https://" : "http://", address, NULL);
}

#include "agent/http/server.h"

#include "agent/http/response.h"
#include "agent/http/routes/routes.h"
#include "http/uri.h"
#include "model/identity/node_grant.h"
#include "model/task/task_env.h"

#include <errno.h>
#include <microhttpd.h>
#include <string.h>

enum { MOST_CONNECTIONS = 1024, MOST_SESSIONS = 128, MOST_STRANGERS = 32 };
enum { HEAD_SECONDS = 5, CONNECTION_MEMORY = 256 << 10, MAX_PEM_BYTES = 1 << 20 };

typedef struct {
    Agent *agent;
    struct MHD_Daemon *daemon;
    Secret *key;
    char *certificate;

    GMutex lock;
    GCond session_ended;
    GHashTable *nonces; /* of the grants that were used and have not expired, to their expiry */
    int64_t swept_at;
    int sessions[2]; /* of callers who are known to be allowed, and of strangers */
} Door;

/* From a request's first line to its end. */
typedef struct {
    Door *door;
    char *uri;
    bool has_head;
    Visit *visit;
    int *seat; /* the count of sessions that it is in */
} Arrival;

static const struct {
    const char *action;
    VisitHandler handler;
} actions[] = {{"stats", serve_stats},   {"checks", serve_checks}, {"restart", serve_restart},
               {"signal", serve_signal}, {"gc", serve_gc},         {"snapshot", serve_snapshot},
               {"ls", serve_ls},         {"stat", serve_stat},     {"cat", serve_cat},
               {"readat", serve_readat}, {"stream", serve_stream}, {"logs", serve_logs}};

static gboolean has_expired(G_GNUC_UNUSED void *nonce, void *expiry, void *now)
{
    return *(int64_t *)expiry < *(int64_t *)now;
}

static bool use_up(Door *door, const Json *terms, GError **error)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&door->lock);
    int64_t now = clock_now();
    const int64_t expiry = js_int(terms, "Expires");
    if (now > door->swept_at + GRANT_LIFE) {
        g_hash_table_foreach_remove(door->nonces, has_expired, &now);
        door->swept_at = now;
    }
    return g_hash_table_insert(door->nonces, g_strdup(js_string(terms, "Nonce")),
                               g_memdup2(&expiry, sizeof expiry)) ||
           fail(error, ERR_DENIED, "Permission denied: the grant has been used");
}

static bool admit(Arrival *arrival, struct MHD_Connection *connection, GError **error)
{
    Agent *agent = arrival->door->agent;
    const char *grant = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "X-Node-Grant");
    g_autoptr(Json) terms =
        grant_verify(grant, arrival->uri, agent->home->node_secret, clock_now(), error);
    if (!terms || !use_up(arrival->door, terms, error))
        return false;
    g_autofree char *uri = g_strconcat("REQUEST_URI=", arrival->uri, NULL);
    Request *request = request_new((char *[]){uri, NULL}, NULL, error);
    if (request)
        arrival->visit = visit_new(agent, request, g_steal_pointer(&terms));
    return request != NULL;
}

static void leave_seat(Arrival *arrival)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&arrival->door->lock);
    if (arrival->seat)
        --*arrival->seat;
    arrival->seat = NULL;
    g_cond_broadcast(&arrival->door->session_ended);
}

static void depart(Arrival *arrival)
{
    leave_seat(arrival);
    g_clear_pointer(&arrival->visit, visit_free);
    g_free(arrival->uri);
    g_free(arrival);
}

/* Strangers have seats of their own, so that they cannot keep others out. */
static bool take_seat(Arrival *arrival, GError **error)
{
    Door *door = arrival->door;
    const Json *terms = arrival->visit->terms;
    const bool is_stranger = js_has(terms, "Refusal") || js_bool(terms, "AwaitsToken");
    const int most = is_stranger ? MOST_STRANGERS : MOST_SESSIONS;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&door->lock);
    if (door->sessions[is_stranger] >= most || cancel_is_raised(door->agent->stopping))
        return fail(error, ERR_UNAVAILABLE, "this node is at its limit of %d exec sessions", most);
    arrival->seat = &door->sessions[is_stranger];
    ++*arrival->seat;
    return true;
}

/* The session runs on the connection's own thread, and speaks TLS itself: libmicrohttpd 0.9.75
 * would carry it in records of four bytes. */
static void on_upgraded(G_GNUC_UNUSED void *data, struct MHD_Connection *connection, void *context,
                        const char *early, size_t size, G_GNUC_UNUSED MHD_socket relayed,
                        struct MHD_UpgradeResponseHandle *upgrade)
{
    Arrival *arrival = context;
    const Fd socket =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    void *tls =
        arrival->door->key
            ? MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session
            : NULL;
    g_autoptr(GBytes) unread = g_bytes_new(early, size);
    g_autoptr(WebSocket) websocket = websocket_new(socket, tls, unread);
    serve_exec(arrival->visit, websocket);
    leave_seat(arrival);
    MHD_upgrade_action(upgrade, MHD_UPGRADE_ACTION_CLOSE);
}

static struct MHD_Response *answer(Arrival *arrival, struct MHD_Connection *connection,
                                   unsigned *status, GError **error)
{
    Visit *visit = arrival->visit;
    const char *action = js_string(visit->terms, "Action");
    if (g_str_equal(action, "exec")) {
        *status = MHD_HTTP_SWITCHING_PROTOCOLS;
        return take_seat(arrival, error) ? respond_with_upgrade(connection, on_upgraded, error)
                                         : NULL;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(actions); i++)
        if (g_str_equal(action, actions[i].action))
            return actions[i].handler(visit, error) ? respond_to_visit(connection, visit) : NULL;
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

/* All that a worker has to say is in the grant, so a body is refused before it is read. */
static enum MHD_Result on_request(G_GNUC_UNUSED void *data, struct MHD_Connection *connection,
                                  G_GNUC_UNUSED const char *path, G_GNUC_UNUSED const char *method,
                                  G_GNUC_UNUSED const char *version, G_GNUC_UNUSED const char *body,
                                  G_GNUC_UNUSED size_t *body_size, void **context)
{
    Arrival *arrival = *context;
    g_autoptr(GError) error = NULL;
    if (has_body(connection)) {
        fail(&error, ERR_TOO_LARGE, "an agent takes no request body");
        return respond_now(connection, ERR_TOO_LARGE, respond_with_error(NULL, error));
    }
    if (!arrival->has_head) {
        arrival->has_head = true;
        return MHD_YES;
    }
    unsigned status = MHD_HTTP_OK;
    struct MHD_Response *response =
        admit(arrival, connection, &error) ? answer(arrival, connection, &status, &error) : NULL;
    if (!response) {
        status = (unsigned)error_status(error);
        response = respond_with_error(arrival->visit, error);
    }
    return respond_now(connection, status, response);
}

static void *on_first_line(void *door, const char *uri,
                           G_GNUC_UNUSED struct MHD_Connection *connection)
{
    Arrival *arrival = g_new(Arrival, 1);
    *arrival = (Arrival){door, g_strdup(uri)};
    return arrival;
}

static void on_completed(G_GNUC_UNUSED void *data, G_GNUC_UNUSED struct MHD_Connection *connection,
                         void **context, G_GNUC_UNUSED enum MHD_RequestTerminationCode code)
{
    Arrival *arrival = g_steal_pointer(context);
    if (arrival && arrival->visit)
        visit_conclude(arrival->visit, "the caller left");
    if (arrival)
        depart(arrival);
}

static void free_door(void *data)
{
    Door *door = data;
    secret_free(door->key);
    g_free(door->certificate);
    g_hash_table_unref(door->nonces);
    g_free(door);
}

/* Off the loop, which the visits that it waits for may need. */
static void close_when_stopping(void *data)
{
    Door *door = data;
    while (cancel_pause(door->agent->stopping, HOUR))
        continue;
    g_mutex_lock(&door->lock);
    while (door->sessions[0] || door->sessions[1])
        g_cond_wait(&door->session_ended, &door->lock);
    g_mutex_unlock(&door->lock);
    MHD_stop_daemon(door->daemon);
}

static bool load_tls(Door *door, const AgentOptions *options, GError **error)
{
    if (!options->certificate != !options->key)
        return fail(error, ERR_INVALID, "give both tls-cert and tls-key");
    if (!options->certificate)
        return uri_is_loopback(options->address) || options->allows_plain_http ||
               fail(error, ERR_INVALID,
                    "%s is not a loopback address: give --tls-cert and --tls-key, or else "
                    "--allow-plain-http",
                    options->address);
    return (door->certificate = file_read_text(options->certificate, MAX_PEM_BYTES, error)) &&
           (door->key = file_read_text(options->key, MAX_PEM_BYTES, error));
}

static bool listen_at(Door *door, const AgentOptions *options, GError **error)
{
    struct sockaddr_storage place = {0};
    const bool is_six = uv_ip4_addr(options->address, options->port, (void *)&place) != 0;
    if (is_six && uv_ip6_addr(options->address, options->port, (void *)&place) != 0)
        return fail(error, ERR_INVALID, "address must be an IP address");

    const struct MHD_OptionItem tls[] = {
        {door->key ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, door->key},
        {MHD_OPTION_HTTPS_MEM_CERT, 0, door->certificate},
        {MHD_OPTION_END}};
    errno = 0;
    door->daemon = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_ALLOW_UPGRADE |
            (is_six ? MHD_USE_IPv6 : 0) | (door->key ? MHD_USE_TLS : 0),
        (uint16_t)options->port, NULL, NULL, on_request, NULL, MHD_OPTION_SOCK_ADDR, &place,
        MHD_OPTION_URI_LOG_CALLBACK, on_first_line, door, MHD_OPTION_NOTIFY_COMPLETED, on_completed,
        NULL, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)HEAD_SECONDS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        (size_t)CONNECTION_MEMORY, MHD_OPTION_ARRAY, tls, MHD_OPTION_END);
    if (door->daemon)
        return true;
    if (door->key && errno != EADDRINUSE && errno != EADDRNOTAVAIL && errno != EACCES)
        return fail(error, ERR_INVALID, "%s and %s are not a certificate and its key, in PEM",
                    options->certificate, options->key);
    return fail_errno(error, "cannot listen on %s, port %d", options->address, options->port);
}

char *door_open(Agent *agent, GError **error)
{
    Door *door = g_new(Door, 1);
    *door = (Door){agent, .nonces = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    if (!load_tls(door, agent->options, error) || !listen_at(door, agent->options, error)) {
        free_door(door);
        return NULL;
    }
    g_autofree char *address =
        address_with_port(agent->options->address,
                          MHD_get_daemon_info(door->daemon, MHD_DAEMON_INFO_BIND_PORT)->port);
    mailbox_spawn(agent->mailbox, close_when_stopping, free_door, door);
    return g_strconcat(door->key ? "https://" : "http://", address, NULL);
}

#include "agent/http/response.h"

#include <openssl/sha.h>
#include <poll.h>
#include <string.h>

enum { BLOCK_SIZE = 128 << 10, IDLE_MILLISECONDS = 50, STALLED_SECONDS = 600 };

typedef struct {
    AgentRequest *request;
    Fd socket;
    GString *ready;
    size_t sent;
    Flow flow;
} Sender;

static void free_sender(void *data)
{
    Sender *sender = data;
    g_string_free(sender->ready, TRUE);
    g_free(sender);
}

/* Waits until there is something to send, or the flow is over. */
static void refill(Sender *sender)
{
    AgentRequest *request = sender->request;
    const int64_t began = clock_steady();
    g_string_truncate(sender->ready, 0);
    sender->sent = 0;
    while (!sender->ready->len && sender->flow < FLOW_END) {
        struct pollfd hangup = {sender->socket, POLLRDHUP};
        if ((sender->flow == FLOW_IDLE && poll(&hangup, 1, IDLE_MILLISECONDS) > 0) ||
            !agent_request_recheck(request, NULL))
            sender->flow = FLOW_BROKEN;
        else
            sender->flow = request->stream.next(request->stream.state, sender->ready);
        if (sender->flow == FLOW_IDLE && request->stream.has_heartbeat &&
            clock_steady() > began + SECOND)
            g_string_append(sender->ready, "{}");
    }
}

static ssize_t send_more(void *data, G_GNUC_UNUSED uint64_t position, char *buffer, size_t room)
{
    Sender *sender = data;
    if (sender->sent == sender->ready->len)
        refill(sender);
    const size_t size = MIN(room, sender->ready->len - sender->sent);
    memcpy(buffer, sender->ready->str + sender->sent, size);
    sender->sent += size;
    if (size)
        return (ssize_t)size;
    agent_request_audit(sender->request, sender->flow == FLOW_END ? "ok" : "cut short");
    return sender->flow == FLOW_END ? MHD_CONTENT_READER_END_OF_STREAM
                                    : MHD_CONTENT_READER_END_WITH_ERROR;
}

static struct MHD_Response *text_response(const char *text, size_t size, const char *content_type)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(size, (void *)text, MHD_RESPMEM_MUST_COPY);
    if (content_type)
        MHD_add_response_header(response, "Content-Type", content_type);
    return response;
}

struct MHD_Response *response_for_request(struct MHD_Connection *connection, AgentRequest *request)
{
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, (unsigned)STALLED_SECONDS);
    if (!request->stream.next) {
        agent_request_audit(request, "ok");
        return text_response(request->body ? request->body->str : "",
                             request->body ? request->body->len : 0, request->content_type);
    }
    Sender *sender = g_new(Sender, 1);
    *sender = (Sender){
        request, MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
        g_string_new(NULL)};
    struct MHD_Response *response = MHD_create_response_from_callback(
        MHD_SIZE_UNKNOWN, BLOCK_SIZE, send_more, sender, free_sender);
    MHD_add_response_header(response, "Content-Type", request->content_type);
    return response;
}

struct MHD_Response *response_for_error(AgentRequest *request, const GError *error)
{
    g_autofree char *outcome = g_strdup_printf("%d %s", error_status(error), error->message);
    if (request)
        agent_request_audit(request, outcome);
    return text_response(error->message, strlen(error->message), "text/plain; charset=utf-8");
}

/* RFC 6455, section 4.2.2. */
struct MHD_Response *response_for_upgrade(struct MHD_Connection *connection,
                                          MHD_UpgradeHandler upgraded, GError **error)
{
    const char *key = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Sec-WebSocket-Key");
    if (!key) {
        fail(error, ERR_INVALID, "exec needs a WebSocket upgrade, with Sec-WebSocket-Key");
        return NULL;
    }
    g_autofree char *salted = g_strconcat(key, "258EAFA5-E914-47DA-95CA-C5AB0DC85B11", NULL);
    unsigned char sum[SHA_DIGEST_LENGTH];
    g_autofree char *accept =
        g_base64_encode(SHA1((const guchar *)salted, strlen(salted), sum), sizeof sum);

    struct MHD_Response *response = MHD_create_response_for_upgrade(upgraded, NULL);
    MHD_add_response_header(response, "Upgrade", "websocket");
    MHD_add_response_header(response, "Sec-WebSocket-Accept", accept);
    return response;
}

enum MHD_Result response_send(struct MHD_Connection *connection, unsigned status,
                              struct MHD_Response *response)
{
    /* A task's file must not run as a page of this origin. */
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Vary", "Origin");
    if (MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Origin"))
        MHD_add_response_header(response, "Access-Control-Allow-Origin", "*");
    const enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

#include "http/client.h"

#include "base/clock.h"
#include "base/os/blocking.h"
#include "base/text.h"

#include <curl/curl.h>
#include <string.h>

enum { DEFAULT_LIMIT = 256 << 20, CONNECT_MILLISECONDS = 5000, EXCERPT_CHARACTERS = 300 };

struct HttpClient {
    TlsOptions tls;
    const Cancel *cancel;
    CURLM *connections;
};

typedef struct {
    const Fetch *fetch;
    CURL *easy;
    Fetched *fetched;
    int64_t heard_at;
    bool too_large;
    char problem[CURL_ERROR_SIZE];
} Transfer;

typedef struct curl_slist CurlList;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CurlList, curl_slist_free_all)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURL, curl_easy_cleanup)

HttpClient *client_new(const TlsOptions *tls, const Cancel *cancel)
{
    static gsize started;
    if (g_once_init_enter(&started)) {
        curl_global_init(CURL_GLOBAL_DEFAULT);
        g_once_init_leave(&started, 1);
    }
    HttpClient *client = g_new(HttpClient, 1);
    *client = (HttpClient){tls ? *tls : (TlsOptions){0}, cancel, curl_multi_init()};
    return client;
}

void client_free(HttpClient *client)
{
    curl_multi_cleanup(client->connections);
    g_free(client);
}

void fetched_free(Fetched *fetched)
{
    explicit_bzero(fetched->body->str, fetched->body->len);
    g_string_free(fetched->body, TRUE);
    g_hash_table_unref(fetched->headers);
    g_free(fetched);
}

const char *fetched_header(const Fetched *fetched, const char *name)
{
    const char *value = g_hash_table_lookup(fetched->headers, name);
    return value ? value : "";
}

int64_t fetched_index(const Fetched *fetched)
{
    return g_ascii_strtoll(fetched_header(fetched, "x-nomad-index"), NULL, 10);
}

bool fetched_ok(const Fetched *fetched, GError **error)
{
    if (fetched->status == 200)
        return true;
    g_autofree char *text = g_utf8_make_valid(
        fetched->body->str, (gssize)MIN(fetched->body->len, (size_t)EXCERPT_CHARACTERS));
    return fail(error, fetched->status, "HTTP %d %s", fetched->status, g_strstrip(text));
}

Json *fetched_json_within(const Fetched *fetched, size_t most_memory, GError **error)
{
    if (!fetched_ok(fetched, error))
        return NULL;
    g_autoptr(GError) fault = NULL;
    Json *json = js_parse_within(fetched->body->str, fetched->body->len, most_memory, NULL, &fault);
    if (!json && error_status(fault) == ERR_TOO_LARGE)
        g_propagate_error(error, g_steal_pointer(&fault));
    else if (!json)
        fail(error, ERR_UNAVAILABLE, "the reply is not JSON");
    return json;
}

Json *fetched_json(const Fetched *fetched, GError **error)
{
    return fetched_json_within(fetched, SIZE_MAX, error);
}

static int status_of(CURL *easy)
{
    long status = 0;
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

static size_t on_header(char *line, G_GNUC_UNUSED size_t one, size_t size, void *data)
{
    const Transfer *transfer = data;
    const char *colon = memchr(line, ':', size);
    if (colon)
        g_hash_table_insert(transfer->fetched->headers, g_ascii_strdown(line, colon - line),
                            g_strstrip(g_strndup(colon + 1, line + size - colon - 1)));
    return size;
}

static size_t limit_of(const Fetch *fetch)
{
    return fetch->limit ? fetch->limit : DEFAULT_LIMIT;
}

static size_t on_body(char *bytes, G_GNUC_UNUSED size_t one, size_t size, void *data)
{
    Transfer *transfer = data;
    const Fetch *fetch = transfer->fetch;
    bool goes_on = false;
    if (fetch->sink && status_of(transfer->easy) == 200) {
        goes_on = fetch->sink(fetch->sink_data, bytes, size);
    } else {
        const GString *body = g_string_append_len(transfer->fetched->body, bytes, (gssize)size);
        transfer->too_large = body->len > limit_of(fetch);
        goes_on = !transfer->too_large;
    }
    transfer->heard_at = clock_steady();
    return goes_on ? size : 0;
}

/* To verify another name, the URL gets that name and the connection still goes to the host. */
static CurlList *aim(CURL *easy, const char *url, const char *server_name)
{
    g_autoptr(GUri) uri = server_name ? g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL) : NULL;
    if (!uri || !g_uri_get_host(uri)) {
        curl_easy_setopt(easy, CURLOPT_URL, url);
        return NULL;
    }
    const char *host = g_uri_get_host(uri);
    g_autofree char *detour = g_strdup_printf(strchr(host, ':') ? "::[%s]:" : "::%s:", host);
    g_autofree char *renamed =
        g_uri_join(G_URI_FLAGS_ENCODED, g_uri_get_scheme(uri), NULL, server_name,
                   g_uri_get_port(uri), g_uri_get_path(uri), g_uri_get_query(uri), NULL);
    CurlList *detours = curl_slist_append(NULL, detour);
    curl_easy_setopt(easy, CURLOPT_URL, renamed);
    curl_easy_setopt(easy, CURLOPT_CONNECT_TO, detours);
    return detours;
}

static void set_tls(CURL *easy, const TlsOptions *tls)
{
    if (tls->ca_file || tls->ca_directory) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, tls->ca_file);
        curl_easy_setopt(easy, CURLOPT_CAPATH, tls->ca_directory);
    }
    curl_easy_setopt(easy, CURLOPT_SSLCERT, tls->certificate);
    curl_easy_setopt(easy, CURLOPT_SSLKEY, tls->key);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, tls->unverified ? 0L : 1L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, tls->unverified ? 0L : 2L);
}

static void set_options(Transfer *transfer)
{
    CURL *easy = transfer->easy;
    const Fetch *fetch = transfer->fetch;
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, PACKAGE_STRING);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MILLISECONDS);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)(fetch->timeout / MILLISECOND));
    curl_easy_setopt(easy, CURLOPT_CONNECT_ONLY, (long)fetch->only_connect);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, fetch->method);
    curl_easy_setopt(easy, CURLOPT_NOBODY, (long)!g_strcmp0(fetch->method, "HEAD"));
    if (fetch->body)
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, fetch->body);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->problem);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
}

static CurlList *list_headers(const Fetch *fetch)
{
    CurlList *list = curl_slist_append(NULL, "Expect:");
    for (const char *const *header = fetch->headers; header && *header; header++) {
        g_autofree char *line = g_strdelimit(g_strdup(*header), "\r\n", ' ');
        list = curl_slist_append(list, line);
        explicit_bzero(line, strlen(line));
    }
    return list;
}

static bool perform(const HttpClient *client, Transfer *transfer, GError **error)
{
    const int64_t silence = transfer->fetch->silence;
    int running = 0;
    while (curl_multi_perform(client->connections, &running) == CURLM_OK && running) {
        struct curl_waitfd raised = {client->cancel ? cancel_descriptor(client->cancel) : -1,
                                     CURL_WAIT_POLLIN};
        curl_multi_poll(client->connections, &raised, client->cancel ? 1 : 0, 1000, NULL);
        if (raised.revents)
            return fail(error, ERR_UNAVAILABLE, "cancelled");
        if (silence && clock_steady() - transfer->heard_at > silence)
            return fail(error, ERR_UNAVAILABLE, "the other side has gone silent");
    }

    const CURLMsg *message = curl_multi_info_read(client->connections, &running);
    const CURLcode outcome = message ? message->data.result : CURLE_FAILED_INIT;
    if (transfer->too_large)
        return fail(error, ERR_TOO_LARGE, "the reply is too large: the limit is %zu KiB",
                    limit_of(transfer->fetch) >> 10);
    return outcome == CURLE_OK ||
           fail(error, ERR_UNAVAILABLE, "%s",
                *transfer->problem ? transfer->problem : curl_easy_strerror(outcome));
}

Fetched *client_fetch(HttpClient *client, const Fetch *fetch, GError **error)
{
    blocking_assert_allowed();
    g_autoptr(Fetched) fetched = g_new(Fetched, 1);
    *fetched = (Fetched){.body = g_string_new(NULL),
                         .headers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    g_autoptr(CurlList) headers = list_headers(fetch);
    g_autoptr(CurlList) detours = NULL;
    Transfer transfer = {fetch, NULL, fetched, clock_steady()};
    g_autoptr(CURL) easy = transfer.easy = curl_easy_init();

    detours = aim(easy, fetch->url, client->tls.server_name);
    set_tls(easy, &client->tls);
    set_options(&transfer);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);

    curl_multi_add_handle(client->connections, easy);
    const bool done = perform(client, &transfer, error);
    fetched->status = status_of(easy);
    curl_multi_remove_handle(client->connections, easy);
    return done ? g_steal_pointer(&fetched) : NULL;
}

bool client_check_address(const char *url, GError **error)
{
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL);
    if (uri && g_str_has_prefix(g_uri_get_scheme(uri), "http") && g_uri_get_host(uri) &&
        *g_uri_get_host(uri) && !g_uri_get_query(uri) && !g_uri_get_fragment(uri) &&
        !g_uri_get_userinfo(uri))
        return true;
    return fail(error, ERR_INVALID, "it must be an address such as https://host:4646");
}

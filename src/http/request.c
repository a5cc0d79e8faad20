#include "http/request.h"

#include "base/json/peek.h"
#include "base/json/text.h"
#include "base/text.h"
#include "http/uri.h"

#include <string.h>

/* What one body may take in all: as text, as it came and twice on its way to the database, and as
 * trees. That leaves a margin below 64 MB. */
enum { BODY_MEMORY_MIB = 54, TEXT_COPIES = 3 };

static Method method_named(const char *name)
{
    static const struct {
        const char *name;
        Method method;
    } methods[] = {{"GET", HTTP_GET},
                   {"PUT", HTTP_PUT},
                   {"POST", HTTP_POST},
                   {"DELETE", HTTP_DELETE},
                   {"OPTIONS", HTTP_OPTIONS}};

    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++)
        if (!g_strcmp0(name, methods[i].name))
            return methods[i].method;
    return HTTP_OTHER;
}

static Secret *find_token(char **variables)
{
    static const char scheme[] = "Bearer ";
    const char *token = g_environ_getenv(variables, "HTTP_X_NOMAD_TOKEN");
    const char *authorization = g_environ_getenv(variables, "HTTP_AUTHORIZATION");
    if ((!token || !*token) && authorization &&
        !g_ascii_strncasecmp(authorization, scheme, strlen(scheme)))
        token = authorization + strlen(scheme);

    /* nginx 1.22 passes a repeated header twice, and later ones join it: the first counts. */
    return token && *token ? g_strstrip(g_strndup(token, strcspn(token, ","))) : NULL;
}

static bool takes_gzip(const char *accepted)
{
    g_auto(GStrv) codings = g_strsplit(accepted ? accepted : "", ",", -1);
    for (char **coding = codings; *coding; coding++) {
        const char *name = g_strchug(*coding);
        const char *weight = strstr(name, "q=");
        if (strcspn(name, " ;") == strlen("gzip") && !g_ascii_strncasecmp(name, "gzip", 4))
            return !weight || g_ascii_strtod(weight + 2, NULL) > 0;
    }
    return false;
}

static bool check_uri(const char *uri, GError **error)
{
    if (!uri)
        return fail(error, ERR_INTERNAL, "nginx must pass REQUEST_URI");
    return strlen(uri) <= REQUEST_MAX_URI ||
           fail(error, ERR_URI_TOO_LONG, "the URI is longer than the limit of %d KiB",
                REQUEST_MAX_URI >> 10);
}

Request *request_new(char **variables, GBytes *body, GError **error)
{
    const char *uri = g_environ_getenv(variables, "REQUEST_URI");
    if (!check_uri(uri, error))
        return NULL;

    g_autoptr(Request) request = g_atomic_rc_box_new0(Request);
    if (!(request->path = uri_path(uri, error)) || !(request->query = uri_query(uri, error)))
        return NULL;
    request->method = method_named(g_environ_getenv(variables, "REQUEST_METHOD"));
    request->uri = g_strdup(uri);
    request->token = find_token(variables);
    request->takes_gzip = takes_gzip(g_environ_getenv(variables, "HTTP_ACCEPT_ENCODING"));
    const char *upgrade = g_environ_getenv(variables, "HTTP_UPGRADE");
    const char *source = g_environ_getenv(variables, "REMOTE_ADDR");
    request->wants_websocket = upgrade && !g_ascii_strcasecmp(upgrade, "websocket");
    request->source = g_utf8_make_valid(source ? source : "", -1);
    request->host = g_strdup(g_environ_getenv(variables, "HTTP_HOST"));
    request->origin = g_strdup(g_environ_getenv(variables, "HTTP_ORIGIN"));
    request->id = g_strdup(g_environ_getenv(variables, "REQUEST_ID"));
    request->body = body ? g_bytes_ref(body) : NULL;
    return g_steal_pointer(&request);
}

Request *request_ref(Request *request)
{
    return g_atomic_rc_box_acquire(request);
}

static void clear(void *data)
{
    Request *request = data;
    g_free(request->uri);
    g_free(request->path);
    g_strfreev(request->query);
    g_free(request->meaning);
    secret_free(request->token);
    g_free(request->source);
    g_free(request->host);
    g_free(request->origin);
    g_free(request->id);
    g_bytes_unref(request->body);
}

void request_unref(Request *request)
{
    g_atomic_rc_box_release_full(request, clear);
}

void request_narrow(Request *request, const char *const *names)
{
    static const char separator[] = "\xff"; /* which no UTF-8 has */
    GPtrArray *kept = g_ptr_array_new();
    for (; *request->query && *names; names++) {
        const char *value = request_param(request, *names);
        if (value) {
            g_ptr_array_add(kept, g_strdup(*names));
            g_ptr_array_add(kept, g_strdup(value));
        }
    }
    g_ptr_array_add(kept, NULL);
    g_strfreev(request->query);
    request->query = (char **)g_ptr_array_free(kept, FALSE);

    g_autofree char *query = g_strjoinv(separator, request->query);
    request->meaning =
        g_strconcat(request->takes_gzip ? "z" : "-", request->path, separator, query, NULL);
}

static const char *target_of(const Request *request)
{
    return request->meaning ? request->meaning : request->uri;
}

guint request_hash(const void *data)
{
    const Request *request = data;
    return g_str_hash(target_of(request)) ^ (request->token ? g_str_hash(request->token) : 0);
}

gboolean request_equal(const void *one, const void *other)
{
    const Request *a = one, *b = other;
    return g_str_equal(target_of(a), target_of(b)) && a->takes_gzip == b->takes_gzip &&
           secret_equal(a->token, b->token) && !g_strcmp0(a->host, b->host) &&
           (a->body && b->body ? g_bytes_equal(a->body, b->body) : a->body == b->body);
}

const char *request_param(const Request *request, const char *name)
{
    for (char **pair = request->query; *pair; pair += 2)
        if (g_str_equal(pair[0], name))
            return pair[1];
    return NULL;
}

const char *request_text(const Request *request, const char *name, const char *fallback)
{
    const char *text = request_param(request, name);
    return text && *text ? text : fallback;
}

bool request_bool(const Request *request, const char *name, bool *value, GError **error)
{
    const char *text = request_param(request, name);
    if (!text || text_to_bool(text, value) || !*text)
        return true;

    g_autofree char *excerpt = text_excerpt(text);
    return fail(error, ERR_INVALID,
                "Failed to parse value of \"%s\" (%.*s) as a bool: expected true or false", name,
                (int)strlen(excerpt) - 2, excerpt + 1);
}

bool request_is_same_origin(const Request *request)
{
    const char *host = request->origin ? strstr(request->origin, "://") : NULL;
    return !request->origin ||
           (host && request->host && !g_ascii_strcasecmp(host + strlen("://"), request->host));
}

size_t request_tree_limit(const Request *request)
{
    const size_t size = request->body ? MIN(g_bytes_get_size(request->body), BODY_LARGE) : 0;
    return (BODY_MEMORY_MIB - (TEXT_COPIES * size >> 20)) << 20;
}

static bool decode_body(const Request *request, Json **value, GError **error)
{
    GBytes *body = request->body;
    if (!body)
        return fail(error, ERR_INVALID, "Request body is empty");

    size_t fault = 0;
    *value = js_parse_within(g_bytes_get_data(body, NULL), g_bytes_get_size(body),
                             request_tree_limit(request), &fault, error);
    if (!*value)
        return fail_within(error, "at byte %zu", fault + 1);
    return js_is_object(*value) ||
           fail(error, ERR_INVALID, "expected a JSON object, found %s", js_type_name(*value));
}

Json *request_json(const Request *request, GError **error)
{
    g_autoptr(Json) value = NULL;
    if (decode_body(request, &value, error))
        return g_steal_pointer(&value);
    fail_within(error, "Failed to decode body");
    return NULL;
}

Json *request_peek(const Request *request, const char *outer, const char *name)
{
    size_t size = 0;
    const char *text = request->body ? g_bytes_get_data(request->body, &size) : NULL;
    const char *const names[] = {outer, name, NULL};
    g_autoptr(GString) checked = g_string_new(NULL);
    return js_check(text, size, checked, NULL, NULL) ? js_peek(checked->str, names + !outer) : NULL;
}

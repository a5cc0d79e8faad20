/* An HTTP request. It never changes once it has its body, so threads may share it. */
#pragma once
#include "base/crypto/secret.h"
#include "base/error.h"
#include "base/json/tree.h"

enum { REQUEST_MAX_URI = 32 << 10 };

/* The limits that routes put on their bodies. nginx lets nothing past the largest through. */
enum { BODY_SMALL = 64 << 10, BODY_MEDIUM = 1 << 20, BODY_LARGE = 8 << 20 };

typedef enum {
    HTTP_OTHER = 0,
    HTTP_GET = 1 << 0,
    HTTP_PUT = 1 << 1,
    HTTP_POST = 1 << 2,
    HTTP_DELETE = 1 << 3,
    HTTP_OPTIONS = 1 << 4,
    HTTP_WRITE = HTTP_PUT | HTTP_POST,
} Method;

typedef struct {
    Method method;
    char *uri;     /* as it was sent */
    char *path;    /* decoded: UTF-8 without NUL */
    char **query;  /* likewise: name, value, name, value, NULL */
    char *meaning; /* NULL until request_narrow */
    Secret *token; /* NULL if there is none */
    bool takes_gzip, wants_websocket;
    char *source;        /* the client's address */
    char *host, *origin; /* those headers; may be NULL */
    char *id;            /* nginx's, for the log; may be NULL */
    GBytes *body;
} Request;

/* From CGI's NAME=value list. */
G_GNUC_WARN_UNUSED_RESULT Request *request_new(char **variables, GBytes *body, GError **error);

Request *request_ref(Request *request);
void request_unref(Request *request);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Request, request_unref)

/* Drops all of the query but the first value of each of these names, which end with NULL. Sets
 * `meaning` to a text that is equal for requests with the same path, encoding and such values. Call
 * it before another thread has the request. */
void request_narrow(Request *request, const char *const *names);

/* For hash tables: equal requests of equal callers. */
guint request_hash(const void *data);
gboolean request_equal(const void *one, const void *other);

/* The first value of a query parameter: "" for a bare name, NULL if it is absent. */
const char *request_param(const Request *request, const char *name);

/* As request_param, with `fallback` for one that is absent or empty. */
const char *request_text(const Request *request, const char *name, const char *fallback);

/* Leaves `value` alone if the parameter is absent. An empty one is false. */
G_GNUC_WARN_UNUSED_RESULT
bool request_bool(const Request *request, const char *name, bool *value, GError **error);

/* Whether it has no Origin, or one that is the host that it asks. */
bool request_is_same_origin(const Request *request);

/* How many bytes the trees that are made of the body may take together. */
size_t request_tree_limit(const Request *request);

/* The body, which must be a JSON object. ERR_TOO_LARGE if its tree would be over the limit. */
G_GNUC_WARN_UNUSED_RESULT Json *request_json(const Request *request, GError **error);

/* One string, number or boolean of the body, or NULL; see js_peek. It builds no tree, so it may be
 * used for a caller who is not known to have a right. `outer` may be NULL. */
Json *request_peek(const Request *request, const char *outer, const char *name);

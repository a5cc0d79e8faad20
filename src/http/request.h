/* An HTTP request. It never changes once made, so threads may share it. */
#pragma once
#include "base/error.h"
#include "base/json.h"
#include "base/secret.h"

enum { REQUEST_MAX_URI = 32 << 10, REQUEST_MAX_BODY = 8 << 20 };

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

/* The body, which must be a JSON object. */
G_GNUC_WARN_UNUSED_RESULT Json *request_json(const Request *request, GError **error);

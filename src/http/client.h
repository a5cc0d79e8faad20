/* Making HTTP requests, with libcurl. They block. A client keeps its connections, and is used by
 * one thread at a time. It follows no redirect and uses no proxy. */
#pragma once
#include "base/error.h"
#include "base/json/tree.h"
#include "base/os/cancel.h"

typedef struct {
    const char *ca_file, *ca_directory; /* NULL for the system's */
    const char *certificate, *key;      /* the client's own; may be NULL */
    const char *server_name;            /* to verify, in place of the URL's host; may be NULL */
    bool unverified;
} TlsOptions;

typedef struct HttpClient HttpClient;

/* Borrows both, which may be NULL. */
HttpClient *client_new(const TlsOptions *tls, const Cancel *cancel);
void client_free(HttpClient *client);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HttpClient, client_free)

typedef struct {
    const char *method; /* NULL for GET */
    const char *url;
    const char *const *headers; /* "Name: value"; ends with NULL; may be NULL */
    const char *body;           /* may be NULL */
    int64_t timeout;            /* for all of it; 0 for none */
    int64_t silence;            /* for any pause in the reply; 0 for none */
    size_t limit;               /* of the reply's body; 0 for 256 MiB */
    bool only_connect;          /* opens a connection, and sends nothing */

    /* If set, takes the body of a 200 piece by piece. False gives up. */
    bool (*sink)(void *data, const char *bytes, size_t size);
    void *sink_data;
} Fetch;

typedef struct {
    int status;
    GString *body; /* wiped when freed */
    GHashTable *headers;
} Fetched;

void fetched_free(Fetched *fetched);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Fetched, fetched_free)

/* The name is in lower case. "" if there is no such header. */
const char *fetched_header(const Fetched *fetched, const char *name);

/* Its X-Nomad-Index, or 0. */
int64_t fetched_index(const Fetched *fetched);

/* Unless the status is 200, fails with that status and the start of the body. */
G_GNUC_WARN_UNUSED_RESULT bool fetched_ok(const Fetched *fetched, GError **error);

/* The body of a 200. */
G_GNUC_WARN_UNUSED_RESULT Json *fetched_json(const Fetched *fetched, GError **error);

/* As fetched_json, within js_parse_within's limit. */
G_GNUC_WARN_UNUSED_RESULT
Json *fetched_json_within(const Fetched *fetched, size_t most_memory, GError **error);

/* A reply of any status. ERR_UNAVAILABLE if there is none; the error does not quote the URL. */
G_GNUC_WARN_UNUSED_RESULT Fetched *client_fetch(HttpClient *client, const Fetch *fetch,
                                                GError **error);

/* ERR_INVALID unless it is http or https, with a host and nothing after the path. */
G_GNUC_WARN_UNUSED_RESULT bool client_check_address(const char *url, GError **error);

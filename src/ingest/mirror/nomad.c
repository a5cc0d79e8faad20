#include "ingest/mirror/nomad.h"

#include "base/clock.h"
#include "base/log.h"

#include <stdatomic.h>
#include <string.h>

enum { GETTERS = 4, MOST_REFUSALS = 12 };
enum { MAX_RECORD = SPLITTER_MAX_RECORD_MIB << 20, MAX_TREE = SPLITTER_MAX_TREE_MIB << 20 };

/* Once the getters hold this much, they begin no more gets until it has been handed over. */
enum { ENOUGH_REPLY_BYTES = 8 << 20 };

Fetched *nomad_fetch(const Upstream *upstream, HttpClient *client, const char *path, Fetch fetch,
                     GError **error)
{
    g_autofree char *url = g_build_path("/", upstream->address, path, NULL);
    g_autoptr(Secret) header = g_strconcat("X-Nomad-Token: ", upstream->token, NULL);
    fetch.url = url;
    fetch.limit = MAX_RECORD;
    fetch.headers = (const char *[]){header, NULL};
    for (int refusals = 1;; refusals++) {
        g_autoptr(Fetched) reply = client_fetch(client, &fetch, error);
        if (!reply || reply->status != ERR_TOO_MANY || refusals == MOST_REFUSALS)
            return g_steal_pointer(&reply);
        const int64_t asked = g_ascii_strtoll(fetched_header(reply, "retry-after"), NULL, 10);
        const int64_t pause =
            MAX(CLAMP(asked, 0, 30) * SECOND, backoff_after(refusals, 5 * SECOND));
        if (!cancel_pause(upstream->cancel, pause))
            return g_steal_pointer(&reply);
    }
}

Json *nomad_get(const Upstream *upstream, HttpClient *client, const char *path, GError **error)
{
    g_autoptr(Fetched) reply =
        nomad_fetch(upstream, client, path, (Fetch){.timeout = MINUTE}, error);
    Json *body = reply ? fetched_json_within(reply, MAX_TREE, error) : NULL;
    if (!body)
        fail_within(error, "GET %s", path);
    return body;
}

int64_t nomad_probe(const Upstream *upstream, HttpClient *client, TableId id, const char *namespace,
                    int64_t timeout, GError **error)
{
    g_autofree char *path = g_strconcat(tables[id].probe, "namespace=", namespace, NULL);
    g_autoptr(Fetched) reply =
        nomad_fetch(upstream, client, path, (Fetch){.timeout = timeout}, error);
    if (reply && fetched_ok(reply, error))
        return MAX(fetched_index(reply), 0);
    fail_within(error, "GET %.*s", (int)strcspn(path, "?"), path);
    return -1;
}

void nomad_leave_out(const char *cause, G_GNUC_UNUSED void *data)
{
    log_error("a record of Nomad's is left out", "cause", cause);
}

bool nomad_is_records_fault(const Upstream *upstream, HttpClient *client, const GError *error)
{
    const int status = error_status(error);
    /* A Nomad without a leader answers 500 too, but to everything. */
    if (status == ERR_INTERNAL)
        return nomad_probe(upstream, client, TABLE_NAMESPACES, "default", MINUTE, NULL) >= 0;
    const bool is_redirect = status / 100 == 3;
    return is_redirect || status == ERR_INVALID || status == ERR_NOT_FOUND ||
           status == ERR_METHOD || status == ERR_TOO_LARGE || status == ERR_URI_TOO_LONG;
}

typedef struct {
    ListReader *reader;
    Splitter *splitter;
    char opening; /* the first byte that is not white space */
    GError *error;
} Listing;

static bool take_item(Json *item, void *data, GError **error)
{
    const ListReader *reader = ((Listing *)data)->reader;
    return reader->handler(item, reader->data, error);
}

static void skip_item(const char *cause, void *data)
{
    ((Listing *)data)->reader->is_partial = true;
    nomad_leave_out(cause, NULL);
}

static bool take_list_bytes(void *data, const char *bytes, size_t size)
{
    Listing *listing = data;
    for (size_t i = 0; i < size && !listing->opening; i++)
        listing->opening = g_ascii_isspace(bytes[i]) ? '\0' : bytes[i];
    return listing->opening != '[' ||
           splitter_feed(listing->splitter, bytes, size, &listing->error);
}

Fetched *nomad_list(const Upstream *upstream, HttpClient *client, const char *path,
                    ListReader *reader, GError **error)
{
    Listing listing = {reader};
    g_autoptr(Splitter) splitter = listing.splitter = splitter_new(take_item, &listing);
    splitter_skip_bad_records(splitter, skip_item);
    g_autoptr(GError) failure = NULL;
    g_autoptr(Fetched) reply = nomad_fetch(
        upstream, client, path,
        (Fetch){.silence = MINUTE, .sink = take_list_bytes, .sink_data = &listing}, &failure);
    if (reply && fetched_ok(reply, &failure) && splitter_finish(splitter, &failure) &&
        (listing.opening == '[' || fail(&failure, ERR_INVALID, "the reply is not a list")))
        return g_steal_pointer(&reply);

    g_propagate_error(error, listing.error ? listing.error : g_steal_pointer(&failure));
    fail_within(error, "GET %.*s", (int)strcspn(path, "?"), path);
    return NULL;
}

typedef struct {
    Getters *getters;
    HttpClient *client;
    GError *error;
} Getter;

struct Getters {
    const Upstream *upstream;
    Getter each[GETTERS];

    char *const *paths;
    size_t count;
    Fetched **replies; /* NULL for one that is left out */
    atomic_size_t next, bytes;
};

Getters *getters_new(const Upstream *upstream)
{
    Getters *getters = g_new0(Getters, 1);
    getters->upstream = upstream;
    for (int i = 0; i < GETTERS; i++)
        getters->each[i] = (Getter){getters, client_new(&upstream->tls, upstream->cancel)};
    return getters;
}

void getters_free(Getters *getters)
{
    for (int i = 0; i < GETTERS; i++)
        client_free(getters->each[i].client);
    g_free(getters);
}

static Fetched *get_one(Getter *getter, const char *path)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(Fetched) reply = nomad_fetch(getter->getters->upstream, getter->client, path,
                                           (Fetch){.timeout = MINUTE}, &failure);

    /* An allocation that the token may not read is "unknown", and may be a 404 too. */
    const bool is_gone =
        reply && reply->status == ERR_NOT_FOUND && !strstr(reply->body->str, "Unknown allocation");
    if (is_gone || (reply && fetched_ok(reply, &failure)))
        return g_steal_pointer(&reply);

    fail_within(&failure, "GET %s", path);
    if (nomad_is_records_fault(getter->getters->upstream, getter->client, failure))
        nomad_leave_out(failure->message, NULL);
    else
        getter->error = g_steal_pointer(&failure);
    return NULL;
}

static void *get_some(void *data)
{
    Getter *getter = data;
    Getters *getters = getter->getters;
    for (size_t at; !getter->error && atomic_load(&getters->bytes) < ENOUGH_REPLY_BYTES &&
                    (at = atomic_fetch_add(&getters->next, 1)) < getters->count;) {
        const Fetched *reply = getters->replies[at] = get_one(getter, getters->paths[at]);
        atomic_fetch_add(&getters->bytes, reply ? reply->body->len : 0);
    }
    return NULL;
}

static bool get_enough(Getters *getters, GError **error)
{
    const size_t left = getters->count - atomic_load(&getters->next);
    atomic_store(&getters->bytes, 0);
    GThread *threads[GETTERS] = {0};
    for (size_t i = 1; i < MIN(left, (size_t)GETTERS); i++)
        threads[i] = g_thread_new("getter", get_some, &getters->each[i]);
    get_some(&getters->each[0]);

    bool failed = false;
    for (size_t i = 0; i < GETTERS; i++) {
        if (threads[i])
            g_thread_join(threads[i]);
        g_autoptr(GError) cause = g_steal_pointer(&getters->each[i].error);
        if (cause && !failed)
            failed = !fail(error, error_status(cause), "%s", cause->message);
    }
    return !failed;
}

static Gotten read_reply(const Fetched *reply, const char *path)
{
    if (!reply || reply->status == ERR_NOT_FOUND)
        return (Gotten){.is_gone = reply != NULL};
    g_autoptr(GError) failure = NULL;
    Json *record = fetched_json_within(reply, MAX_TREE, &failure);
    if (!record) {
        fail_within(&failure, "GET %s", path);
        nomad_leave_out(failure->message, NULL);
    }
    return (Gotten){record, .index = fetched_index(reply)};
}

bool getters_fetch(Getters *getters, char *const *paths, size_t count, GottenHandler handler,
                   void *data, GError **error)
{
    g_autofree Fetched **replies = getters->replies = g_new0(Fetched *, count);
    getters->paths = paths;
    getters->count = count;
    atomic_store(&getters->next, 0);

    bool well = true;
    for (size_t at = 0; well && at < count;) {
        well = get_enough(getters, error);
        for (; at < MIN(atomic_load(&getters->next), count); at++) {
            g_autoptr(Fetched) reply = replies[at];
            const Gotten gotten = well ? read_reply(reply, paths[at]) : (Gotten){0};
            well = well && handler(at, gotten, data, error);
            json_object_put(gotten.record);
        }
    }
    return well;
}

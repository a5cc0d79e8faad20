#include "ingest/mirror/nomad.h"

#include "base/clock.h"

#include <stdatomic.h>

enum { GETTERS = 4, MOST_REFUSALS = 12 };

Fetched *nomad_fetch(const Upstream *upstream, HttpClient *client, const char *path, Fetch fetch,
                     GError **error)
{
    g_autofree char *url = g_build_path("/", upstream->address, path, NULL);
    g_autoptr(Secret) header = g_strconcat("X-Nomad-Token: ", upstream->token, NULL);
    fetch.url = url;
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

Json *nomad_get(const Upstream *upstream, HttpClient *client, const char *path, int64_t *index,
                GError **error)
{
    g_autoptr(Fetched) reply =
        nomad_fetch(upstream, client, path, (Fetch){.timeout = MINUTE}, error);
    Json *body = reply ? fetched_json(reply, error) : NULL;
    if (!body)
        fail_within(error, "GET %s", path);
    else if (index)
        *index = fetched_index(reply);
    return body;
}

typedef struct {
    Getters *getters;
    HttpClient *client;
    GError *error;
} Getter;

struct Getters {
    const Upstream *upstream;
    Getter each[GETTERS];

    char *const *ids;
    GPtrArray *replies;
    atomic_size_t next;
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

static void *get_some(void *data)
{
    Getter *getter = data;
    Getters *getters = getter->getters;
    for (size_t at;
         !getter->error && (at = atomic_fetch_add(&getters->next, 1)) < getters->replies->len;) {
        g_autofree char *id = g_uri_escape_string(getters->ids[at], NULL, FALSE);
        g_autofree char *path = g_strconcat("/v1/allocation/", id, NULL);
        Fetched *reply = getters->replies->pdata[at] = nomad_fetch(
            getters->upstream, getter->client, path, (Fetch){.timeout = MINUTE}, &getter->error);
        if (!reply || (reply->status != ERR_NOT_FOUND && !fetched_ok(reply, &getter->error)))
            fail_within(&getter->error, "GET %s", path);
    }
    return NULL;
}

static void free_reply(void *reply)
{
    if (reply)
        fetched_free(reply);
}

GPtrArray *getters_fetch(Getters *getters, char *const *ids, size_t count, GError **error)
{
    g_autoptr(GPtrArray) replies = getters->replies = g_ptr_array_new_with_free_func(free_reply);
    g_ptr_array_set_size(replies, (int)count);
    getters->ids = ids;
    atomic_store(&getters->next, 0);

    GThread *threads[GETTERS] = {0};
    for (size_t i = 1; i < MIN(count, (size_t)GETTERS); i++)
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
    return failed ? NULL : g_steal_pointer(&replies);
}

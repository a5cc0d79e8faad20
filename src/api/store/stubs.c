#include "api/store/stubs.h"

#include "base/json/text.h"
#include "http/reply_memory.h"

#include <string.h>

enum { BATCH = 1000 };

/* Each has a comma before it, so that a list is one piece a stub. */
static GBytes *ready_to_send(GString *scratch, const char *stub)
{
    js_compact(g_string_assign(scratch, ","), stub);
    return reply_memory_copy(scratch->str, scratch->len);
}

/* `places` are those of the missing stubs. Their bytes are added to `fetched`. */
static bool fetch_batch(const Call *call, const StubRequest *wanted, const size_t *places,
                        size_t count, GBytes **stubs, size_t *fetched, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < count; i++)
        g_string_append_len(g_string_append_c(text, i ? ',' : '{'),
                            wanted->keys + places[i] * KEY_DIGITS, KEY_ID_DIGITS);
    g_autoptr(Rows) rows = db_call(
        call->db, "api.alloc_stubs",
        DB_ARGS(g_string_append_c(text, '}')->str, DB_BOOL(wanted->form & FRAGMENT_TASK_STATES),
                DB_BOOL(wanted->form & FRAGMENT_RESOURCES), DB_BOOL(wanted->with_collected)),
        error);
    if (!rows)
        return false;

    for (size_t i = 0; i < count; i++) {
        const char *key = rows_text(rows, (int)i, "key"), *stub = rows_text(rows, (int)i, "stub");
        if (!key || memcmp(key, wanted->keys + places[i] * KEY_DIGITS, KEY_DIGITS) != 0)
            return rerun(error, RERUN_IN_SNAPSHOT);
        const size_t size = strlen(stub);
        if ((*fetched += size) > SMALL_REPLY && !reply_memory_await(size, error))
            return false;
        stubs[places[i]] =
            fragment_cache_add(call->options->pieces, key, wanted->form, ready_to_send(text, stub));
    }
    return true;
}

static bool fetch_missing(const Call *call, const StubRequest *wanted, GBytes **stubs,
                          GError **error)
{
    g_autofree size_t *places = g_new(size_t, wanted->count);
    size_t missing = 0;
    for (size_t i = 0; i < wanted->count; i++)
        if (!stubs[i])
            places[missing++] = i;
    if (missing > BATCH && !wanted->is_in_snapshot)
        return rerun(error, RERUN_IN_SNAPSHOT);

    for (size_t done = 0, fetched = 0; done < missing; done += BATCH)
        if (!fetch_batch(call, wanted, places + done, MIN(missing - done, BATCH), stubs, &fetched,
                         error))
            return false;
    return true;
}

bool stubs_send(const Call *call, const StubRequest *wanted, GError **error)
{
    g_autofree GBytes **stubs = g_new(GBytes *, wanted->count);
    fragment_cache_find(call->options->pieces, wanted->keys, wanted->count, wanted->form, stubs);
    const bool is_whole = fetch_missing(call, wanted, stubs, error);
    if (is_whole && wanted->count) {
        g_autoptr(GBytes) with_comma = stubs[0];
        stubs[0] = g_bytes_new_from_bytes(with_comma, 1, g_bytes_get_size(with_comma) - 1);
    }
    for (size_t i = 0; i < wanted->count; i++) {
        if (is_whole)
            reply_share(call->reply, stubs[i]);
        else
            g_bytes_unref(stubs[i]);
    }
    return is_whole;
}

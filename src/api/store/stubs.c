#include "api/store/stubs.h"

#include "base/json/text.h"
#include "http/reply_memory.h"

#include <string.h>

enum { BATCH = 1000 };

typedef struct {
    const List *list;
    const StubKey *keys;
    FragmentForm form;
    GBytes **stubs; /* for each key; NULL while it is missing */
    size_t fetched_bytes;
} Page;

/* A cached stub has a comma before it, so that a list is sent without copying any. */
static GBytes *ready_to_send(GString *scratch, const char *stub)
{
    js_compact(g_string_assign(scratch, ","), stub);
    return reply_memory_copy(scratch->str, scratch->len);
}

/* `places` are positions on the page. */
static bool fetch_batch(Page *page, const size_t *places, size_t count, GError **error)
{
    const Call *call = page->list->call;
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < count; i++)
        g_string_append_len(g_string_append_c(text, i ? ',' : '{'), page->keys[places[i]].id,
                            KEY_ID_DIGITS);
    g_autoptr(Rows) rows = db_call(call->db, "api.alloc_stubs",
                                   DB_ARGS(g_string_append_c(text, '}')->str,
                                           DB_BOOL(page->form & FRAGMENT_TASK_STATES),
                                           DB_BOOL(page->form & FRAGMENT_RESOURCES),
                                           DB_BOOL(page->list->cursor.with_collected)),
                                   error);
    if (!rows)
        return false;

    for (size_t i = 0; i < count; i++) {
        const char *key = rows_text(rows, (int)i, "key"), *stub = rows_text(rows, (int)i, "stub");
        if (!key || memcmp(key, &page->keys[places[i]], sizeof(StubKey)) != 0)
            return rerun(error, RERUN_IN_SNAPSHOT);
        const size_t size = strlen(stub);
        if ((page->fetched_bytes += size) > SMALL_REPLY && !reply_memory_await(size, error))
            return false;
        page->stubs[places[i]] = fragment_cache_add(call->options->fragments, key, page->form,
                                                    ready_to_send(text, stub));
    }
    return true;
}

static bool fetch_missing(Page *page, GError **error)
{
    g_autofree size_t *places = g_new(size_t, page->list->count);
    size_t missing = 0;
    for (size_t i = 0; i < page->list->count; i++)
        if (!page->stubs[i])
            places[missing++] = i;
    if (missing > BATCH && !page->list->is_in_snapshot)
        return rerun(error, RERUN_IN_SNAPSHOT);

    for (size_t done = 0; done < missing; done += BATCH)
        if (!fetch_batch(page, places + done, MIN(missing - done, BATCH), error))
            return false;
    return true;
}

bool stubs_send(const List *list, const StubKey *keys, int64_t table_index, FragmentForm form,
                GError **error)
{
    const Call *call = list->call;
    g_autofree GBytes **stubs = g_new(GBytes *, list->count);
    fragment_cache_find(call->options->fragments, (const char *)keys, list->count, form, stubs);
    if (!fetch_missing(&(Page){list, keys, form, stubs}, error)) {
        for (size_t i = 0; i < list->count; i++)
            g_bytes_unref(stubs[i]);
        return false;
    }

    if (list->count) {
        g_autoptr(GBytes) with_comma = stubs[0];
        stubs[0] = g_bytes_new_from_bytes(with_comma, 1, g_bytes_get_size(with_comma) - 1);
    }
    for (size_t i = 0; i < list->count; i++)
        reply_share(call->reply, stubs[i]);
    reply_identify(call->reply, keys, list->count * sizeof *keys);
    reply_read_tables_at(call->reply, TOPIC_BIT(TOPIC_ALLOCS), table_index);
    return true;
}

#include "agent/uplink/inventory.h"

#include <stdlib.h>
#include <string.h>

enum { PAGE = 500 };

#define LOWEST_ID "00000000-0000-0000-0000-000000000000"
#define HIGHEST_ID "ffffffff-ffff-ffff-ffff-ffffffffffff"

static char *join_page(char **ids)
{
    GString *text = g_string_new(NULL);
    for (int i = 0; i < PAGE && ids[i]; i++)
        g_string_append_printf(text, "%s%s", i ? "," : "", ids[i]);
    return g_string_free(text, FALSE);
}

static int compare_ids(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* The server forgets only so many removals in one call, and says if there are more. */
static bool send_page(Uplink *uplink, const char *path, Json *removed, GError **error)
{
    for (;;) {
        g_autoptr(Json) answer = uplink_call(uplink, (UplinkCall){path, ""}, error);
        if (js_bool(answer, "More"))
            continue;
        JS_EACH_ITEM (js_member(answer, "Removed"), id)
            js_append(removed, json_object_get(id.value));
        return answer != NULL;
    }
}

/* Each page begins with the last id of the one before, so together they cover every id. */
Json *inventory_find_removed(Uplink *uplink, char **held, GError **error)
{
    const size_t count = g_strv_length(held);
    g_auto(GStrv) sorted = g_strdupv(held);
    qsort((void *)sorted, count, sizeof *sorted, compare_ids);

    g_autoptr(Json) removed = json_object_new_array();
    for (size_t start = 0;; start += PAGE - 1) {
        const bool is_last = count - start <= PAGE;
        g_autofree char *ids = join_page(sorted + start);
        g_autofree char *path =
            g_strdup_printf("inventory?first=%s&last=%s&ids=%s", start ? sorted[start] : LOWEST_ID,
                            is_last ? HIGHEST_ID : sorted[start + PAGE - 1], ids);
        if (!send_page(uplink, path, removed, error))
            return NULL;
        if (is_last)
            return g_steal_pointer(&removed);
    }
}

Json *inventory_find_collectable(Uplink *uplink, char **ids, GError **error)
{
    g_autoptr(Json) verdicts = json_object_new_object();
    for (size_t start = 0, count = g_strv_length(ids); start < count; start += PAGE) {
        g_autofree char *page = join_page(ids + start);
        g_autofree char *path = g_strconcat("collectable?ids=", page, NULL);
        g_autoptr(Json) answer =
            uplink_call(uplink, (UplinkCall){path, .timeout = 2 * SECOND}, error);
        if (!answer)
            return NULL;
        JS_EACH_MEMBER (answer, verdict)
            js_set_bool(verdicts, verdict.name, js_bool(answer, verdict.name));
    }
    return g_steal_pointer(&verdicts);
}

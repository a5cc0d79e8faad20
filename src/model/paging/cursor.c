#include "model/paging/cursor.h"

#include <inttypes.h>
#include <string.h>

void window_make_empty(Window *window)
{
    window->first = (Position){INT64_MAX, ID_HIGHEST};
    window->last = (Position){0, ID_LOWEST};
}

static void start_at_id(Window *window, const char *token)
{
    Id *start = window->backwards ? &window->last.id : &window->first.id;
    Id nearest;
    if (!id_nearest(token, window->backwards, &nearest))
        window_make_empty(window);
    else if ((strcmp(nearest.text, start->text) < 0) == window->backwards)
        *start = nearest;
}

static void start_at_position(Window *window, const char *token)
{
    const char *dot = strchr(token, '.');
    g_autofree char *digits = dot ? g_strndup(token, (gsize)(dot - token)) : g_strdup("");
    guint64 number = 0;
    if (!g_ascii_string_to_unsigned(digits, 10, 0, UINT64_MAX, &number, NULL)) {
        window->loose_token = token;
        return;
    }

    Position *start = window->backwards ? &window->last : &window->first;
    start->index = (int64_t)MIN(number, INT64_MAX - 1);
    if (!id_nearest(dot + 1, window->backwards, &start->id)) {
        start->index += window->backwards ? -1 : 1;
        start->id = window->backwards ? ID_HIGHEST : ID_LOWEST;
    }
}

void window_start_at(Window *window, const char *token)
{
    window->loose_token = NULL;
    if (window->by_id)
        start_at_id(window, token);
    else
        start_at_position(window, token);
}

bool window_open(Window *window, const char *prefix, bool backwards, const char *token,
                 GError **error)
{
    *window = (Window){.by_id = *prefix, .backwards = backwards, .last.index = INT64_MAX};
    if (!id_prefix_range(prefix, &window->first.id, &window->last.id, error))
        return false;

    if (*token)
        window_start_at(window, token);
    return true;
}

char *window_token(const Window *window, int64_t index, const char *id)
{
    return window->by_id ? g_strdup(id) : g_strdup_printf("%" PRId64 ".%s", index, id);
}

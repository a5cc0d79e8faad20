#include "model/paging/cursor.h"

#include <inttypes.h>
#include <string.h>

void cursor_make_empty(Cursor *cursor)
{
    cursor->first = (Position){INT64_MAX, ID_HIGHEST};
    cursor->last = (Position){0, ID_LOWEST};
}

static void start_at_id(Cursor *cursor, const char *token)
{
    Id *start = cursor->backwards ? &cursor->last.id : &cursor->first.id;
    Id nearest;
    if (!id_nearest(token, cursor->backwards, &nearest))
        cursor_make_empty(cursor);
    else if ((strcmp(nearest.text, start->text) < 0) == cursor->backwards)
        *start = nearest;
}

static void start_at_position(Cursor *cursor, const char *token)
{
    const char *dot = strchr(token, '.');
    g_autofree char *digits = dot ? g_strndup(token, (gsize)(dot - token)) : g_strdup("");
    guint64 number = 0;
    if (!g_ascii_string_to_unsigned(digits, 10, 0, UINT64_MAX, &number, NULL)) {
        cursor->loose_token = token;
        return;
    }

    Position *start = cursor->backwards ? &cursor->last : &cursor->first;
    start->index = (int64_t)MIN(number, INT64_MAX - 1);
    if (!id_nearest(dot + 1, cursor->backwards, &start->id)) {
        start->index += cursor->backwards ? -1 : 1;
        start->id = cursor->backwards ? ID_HIGHEST : ID_LOWEST;
    }
}

void cursor_start_at(Cursor *cursor, const char *token)
{
    cursor->loose_token = NULL;
    if (cursor->by_id)
        start_at_id(cursor, token);
    else
        start_at_position(cursor, token);
}

bool cursor_open(Cursor *cursor, const char *prefix, bool backwards, const char *token,
                 GError **error)
{
    *cursor = (Cursor){.by_id = *prefix, .backwards = backwards, .last.index = INT64_MAX};
    if (!id_prefix_range(prefix, &cursor->first.id, &cursor->last.id, error))
        return false;

    if (*token)
        cursor_start_at(cursor, token);
    return true;
}

char *cursor_token(const Cursor *cursor, int64_t index, const char *id)
{
    return cursor->by_id ? g_strdup(id) : g_strdup_printf("%" PRId64 ".%s", index, id);
}

char *cursor_range(const Cursor *cursor)
{
    return g_strdup_printf("(%d,%d,%" PRId64 ",%s,%" PRId64 ",%s,%d)", cursor->by_id,
                           cursor->backwards, cursor->first.index, cursor->first.id.text,
                           cursor->last.index, cursor->last.id.text, cursor->with_collected);
}

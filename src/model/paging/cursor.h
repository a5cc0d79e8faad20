/* The part of an ordered list that `prefix`, `reverse` and `next_token` select, for records that
 * sort by (CreateIndex, ID), or by ID alone under a prefix. */
#pragma once
#include "base/id.h"

#include <stdint.h>

typedef struct {
    int64_t index;
    Id id;
} Position;

typedef struct {
    bool by_id; /* the positions' indexes do not count */
    bool backwards;
    bool with_collected;  /* a list of allocations takes in the collected ones */
    Position first, last; /* inclusive, whatever the direction; empty if first is after last */

    /* A token that is not <number>.<text> is loose: the list starts at the first row whose own
     * token is at or past it as text. Borrowed; NULL otherwise. */
    const char *loose_token;
} Cursor;

/* `prefix` and `token` are "" when absent. Only the prefix can be invalid. */
G_GNUC_WARN_UNUSED_RESULT
bool cursor_open(Cursor *cursor, const char *prefix, bool backwards, const char *token,
                 GError **error);

/* Moves the start up to a token. */
void cursor_start_at(Cursor *cursor, const char *token);

void cursor_make_empty(Cursor *cursor);

/* The token that starts a page at this row. */
char *cursor_token(const Cursor *cursor, int64_t index, const char *id);

/* The rows from `first` to `last`, as a value of the SQL type api.list_range. */
char *cursor_range(const Cursor *cursor);

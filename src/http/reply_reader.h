/* Reads the chunks of a body in order, as they are or indented, a part at a time. So an indented
 * body, which can be a hundred times as large, is never held whole. */
#pragma once
#include "base/json/text.h"

typedef struct {
    const GPtrArray *chunks; /* of GBytes; borrowed */
    guint next;              /* of the chunks */
    size_t offset;           /* in that one */
    GString *block;          /* NULL unless it indents */
    JsIndenter indenter;
    bool has_ended;
} ReplyReader;

/* An indented part is about this long. */
enum { READER_BLOCK = 60 << 10 };

ReplyReader reply_reader_new(const GPtrArray *chunks, bool indents);
void reply_reader_clear(ReplyReader *reader);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ReplyReader, reply_reader_clear)

/* The next part, which is never empty; false at the end. An indented part lasts until the next
 * call, and any other as long as its chunk. */
bool reply_reader_next(ReplyReader *reader, const char **text, size_t *size);

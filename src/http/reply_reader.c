#include "http/reply_reader.h"

ReplyReader reply_reader_new(const GPtrArray *chunks, bool indents)
{
    return (ReplyReader){chunks, .block = indents ? g_string_new(NULL) : NULL};
}

void reply_reader_clear(ReplyReader *reader)
{
    if (reader->block)
        g_string_free(g_steal_pointer(&reader->block), TRUE);
}

static void fill_block(ReplyReader *reader)
{
    g_string_truncate(reader->block, 0);
    while (reader->block->len < READER_BLOCK && reader->next < reader->chunks->len) {
        size_t size = 0;
        const char *chunk = g_bytes_get_data(reader->chunks->pdata[reader->next], &size);
        reader->offset += js_indent_part(&reader->indenter, reader->block, READER_BLOCK,
                                         chunk + reader->offset, size - reader->offset);
        if (reader->offset == size) {
            reader->next++;
            reader->offset = 0;
        }
    }
    if (reader->next == reader->chunks->len && !reader->has_ended) {
        g_string_append_c(reader->block, '\n');
        reader->has_ended = true;
    }
}

bool reply_reader_next(ReplyReader *reader, const char **text, size_t *size)
{
    *size = 0;
    if (reader->block) {
        fill_block(reader);
        *text = reader->block->str;
        *size = reader->block->len;
    }
    while (!*size && reader->next < reader->chunks->len)
        *text = g_bytes_get_data(reader->chunks->pdata[reader->next++], size);
    return *size > 0;
}

#include "model/task/exec_frame.h"

#include "base/json/text.h"
#include "base/text.h"
#include "model/schema/shapes.h"

#include <inttypes.h>
#include <string.h>

/* Room for a message that is one string, or a command that is all empty words. */
enum { MOST_TREE = 2 << 20 };

/* It comes from someone who has shown no right yet, and holds only a token. */
enum { MAX_HANDSHAKE = 32 << 10 };

static Json *decode(const char *text, size_t size, const Shape *shape, GError **error)
{
    g_autoptr(Json) value = js_parse_within(size ? text : "", size, MOST_TREE, NULL, error);
    return value && shape_check(shape, value, error) ? g_steal_pointer(&value) : NULL;
}

Json *exec_command_parse(const char *text, GError **error)
{
    g_autoptr(Json) command =
        decode(text ? text : "", text ? strlen(text) : 0, &words_shape, error);
    JS_EACH_ITEM (command, word) {
        if (!word.value || strstr(js_as_string(word.value), JS_NUL_STAND_IN)) {
            fail(error, ERR_INVALID, "word %zu is null, or has NUL", word.position + 1);
            g_clear_pointer(&command, json_object_put);
            break;
        }
    }
    if (!command)
        fail_within(error, "failed to marshal command into json");
    return g_steal_pointer(&command);
}

void exec_frame_clear(ExecFrame *frame)
{
    g_clear_pointer(&frame->input, g_bytes_unref);
}

bool exec_frame_parse(const char *text, size_t size, ExecFrame *frame, GError **error)
{
    g_autoptr(Json) value = decode(text, size, &exec_frame_shape, error);
    if (!value)
        return false;
    const Json *input = js_member(value, "stdin"), *terminal = js_member(value, "tty_size");
    *frame = (ExecFrame){.closes_input = js_bool(input, "close"),
                         .height = (int)CLAMP(js_int(terminal, "height"), 0, UINT16_MAX),
                         .width = (int)CLAMP(js_int(terminal, "width"), 0, UINT16_MAX)};
    if (*js_string(input, "data") && !(frame->input = text_from_base64(js_string(input, "data"))))
        return fail(error, ERR_INVALID, "stdin.data is not base64");
    return true;
}

char *exec_handshake_parse(const char *text, size_t size, GError **error)
{
    if (size > MAX_HANDSHAKE) {
        fail(error, ERR_TOO_LARGE, "the handshake is larger than the limit of %d KiB",
             MAX_HANDSHAKE >> 10);
        return NULL;
    }
    g_autoptr(Json) value = decode(text, size, &exec_handshake_shape, NULL);
    if (js_int(value, "version") == 1)
        return g_strdup(js_string(value, "auth_token"));
    fail(error, ERR_INVALID, "unexpected handshake value: %" PRId64, js_int(value, "version"));
    return NULL;
}

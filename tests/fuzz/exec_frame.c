/* Any bytes, as a frame, a handshake or a command, are either refused or safe to act on. */
#include "model/task/exec_frame.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A refusal goes into a close frame, which must be UTF-8. */
static void check_verdict(bool accepted, const GError *error)
{
    g_assert(accepted == !error);
    g_assert(accepted ||
             (error_status(error) == ERR_INVALID && g_utf8_validate(error->message, -1, NULL)));
}

static void check_frame(const char *text, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_auto(ExecFrame) frame = {0};
    const bool accepted = exec_frame_parse(text, size, &frame, &error);
    check_verdict(accepted, error);
    g_assert(!frame.input || g_bytes_get_size(frame.input) < size);
    g_assert(frame.height == (uint16_t)frame.height && frame.width == (uint16_t)frame.width);
}

static void check_handshake(const char *text, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *token = exec_handshake_parse(text, size, &error);
    check_verdict(token != NULL, error);
    g_assert(!token || g_utf8_validate(token, -1, NULL));
}

static void check_command(const char *text, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *parameter = g_strndup(text, size);
    g_autoptr(Json) words = exec_command_parse(parameter, &error);
    check_verdict(words != NULL, error);
    JS_EACH_ITEM (words, word)
        g_assert(json_object_is_type(word.value, json_type_string));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* GLib gives an empty message as NULL. */
    const char *text = size ? (const char *)data : NULL;
    check_frame(text, size);
    check_handshake(text, size);
    check_command(text, size);
    return 0;
}

/* What an exec's client sends: its command, and its frames. Pure: no I/O. */
#pragma once
#include "base/json/tree.h"

/* The `command` parameter, which may be NULL, as a list of strings. It may be empty. */
G_GNUC_WARN_UNUSED_RESULT Json *exec_command_parse(const char *text, GError **error);

typedef struct {
    GBytes *input; /* may be NULL */
    bool closes_input;
    int height, width; /* 0 unless it resizes */
} ExecFrame;

void exec_frame_clear(ExecFrame *frame);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ExecFrame, exec_frame_clear)

G_GNUC_WARN_UNUSED_RESULT
bool exec_frame_parse(const char *text, size_t size, ExecFrame *frame, GError **error);

/* The token in a first frame. */
G_GNUC_WARN_UNUSED_RESULT char *exec_handshake_parse(const char *text, size_t size, GError **error);

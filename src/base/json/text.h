/* JSON as text: checking it strictly, and laying it out. Nothing here builds a tree.
 *
 * Neither a C string nor PostgreSQL can hold NUL, but a task's message can. So inside allocd
 * \u0000 travels as the noncharacter U+FDD0: js_check puts it in and js_compact takes it out.
 * A U+FDD0 in the input becomes U+FFFD, and so does half a surrogate pair. */
#pragma once
#include "base/error.h"

enum { JS_MAX_DEPTH = 64 };

#define JS_NUL_STAND_IN "\xef\xb7\x90"

/* Checks that the text is one value by RFC 8259, in UTF-8, nested no deeper than JS_MAX_DEPTH,
 * with numbers that fit 64 bits. Appends it to `out`, with the stand-in for NUL.
 * On failure `fault`, if given, is the offset of the byte at fault. */
G_GNUC_WARN_UNUSED_RESULT
bool js_check(const char *text, size_t size, GString *out, size_t *fault, GError **error);

/* As js_check, and fails with ERR_TOO_LARGE if the tree of the text would take more than
 * `most_memory` bytes, which is a whole number of MiB. See cost.h. */
G_GNUC_WARN_UNUSED_RESULT
bool js_check_within(const char *text, size_t size, size_t most_memory, GString *out, size_t *fault,
                     GError **error);

/* The byte after the string that opens at `quote`. */
const char *js_string_end(const char *quote);

/* Appends valid JSON as clients get it: without white space, and with NUL restored. */
void js_compact(GString *out, const char *json);

/* Appends compact JSON with an indent of four spaces and a final newline. */
void js_indent(GString *out, const char *json);

/* How far the indenting of a text has come. It starts zeroed. */
typedef struct {
    int depth;
    bool is_in_string, is_escaped, has_just_opened;
} JsIndenter;

/* As js_indent without the final newline, for a text that is cut anywhere. It stops once `out` is
 * `enough` bytes long, and gives how many bytes of the text it took. */
size_t js_indent_part(JsIndenter *indenter, GString *out, size_t enough, const char *json,
                      size_t size);

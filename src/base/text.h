/* Small conversions of text, by the rules that Nomad's clients expect. */
#pragma once
#include <glib.h>
#include <stdbool.h>

/* In double quotes, with quotes, backslashes, control characters and bad UTF-8 escaped. */
char *text_quote(const char *text);

/* As text_quote, of at most the first 80 characters: for naming a caller's value in an error. */
char *text_excerpt(const char *text);

/* As text_excerpt, without the quotes around it. */
char *text_bare_excerpt(const char *text);

/* Accepts 1 t T true TRUE True, and 0 f F false FALSE False. */
bool text_to_bool(const char *text, bool *value);

void text_append_base64(GString *out, const void *bytes, size_t size);

/* Strict, padded, standard base64. NULL if the text is anything else. */
GBytes *text_from_base64(const char *text);

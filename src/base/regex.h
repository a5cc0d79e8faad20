/* Regular expressions in Go's syntax, matched in linear time by RE2. */
#pragma once
#include <glib.h>
#include <stdbool.h>

G_BEGIN_DECLS

typedef struct Regex Regex;

/* Never NULL: ask regex_problem and regex_size whether it can be used. */
Regex *regex_new(const char *pattern, size_t size);

void regex_free(Regex *regex);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Regex, regex_free)

/* What is wrong with the pattern, or NULL. Borrowed. */
const char *regex_problem(const Regex *regex);

/* Compiled instructions; a search takes at most this many steps for each byte of text.
 * SIZE_MAX if the pattern is too large to compile. */
size_t regex_size(const Regex *regex);

/* Whether any part of the text matches. */
bool regex_search(const Regex *regex, const char *text, size_t size);

G_END_DECLS

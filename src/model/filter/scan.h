/* The words of a filter: keywords, names, selectors and values.
 *
 * No word is reserved, so the parser tries one reading after another. A scan_ function that does
 * not find its word leaves the position alone, and notes what it expected there. */
#pragma once
#include "model/filter/tree.h"

typedef struct {
    const char *text; /* UTF-8 */
    const char *at;

    const char *farthest; /* where the best reading so far failed */
    GPtrArray *expected;  /* there, as constants */
    GError *fault;        /* what no other reading can mend; once it is set, nothing is found */
} Scanner;

void scanner_init(Scanner *scanner, const char *text);
void scanner_clear(Scanner *scanner);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scanner, scanner_clear)

/* Sets the fault, at the present position, unless there is one. */
void scanner_refuse(Scanner *scanner, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Hands over the fault, or else says what was expected. */
void scanner_explain(Scanner *scanner, GError **error);

/* Constant text, in which a space stands for white space and a tilde for optional white space. */
bool scan_phrase(Scanner *scanner, const char *phrase);

bool scan_end(Scanner *scanner);
char *scan_name(Scanner *scanner);
Selector *scan_selector(Scanner *scanner);
Literal *scan_value(Scanner *scanner);

/* The tokens of HCL 1 and of JSON, for hcl.c. */
#pragma once
#include "base/error.h"

typedef enum {
    HCL_TOKEN_END,
    HCL_TOKEN_MARK, /* one of { } [ ] = : , */
    HCL_TOKEN_WORD,
    HCL_TOKEN_NUMBER,
    HCL_TOKEN_STRING,
    HCL_TOKEN_HEREDOC,
} HclToken;

typedef struct {
    const char *rest; /* valid UTF-8 */
    int rest_line;
    bool json;

    /* The current token. A string's text has its escapes resolved, so it may be any bytes. */
    HclToken token;
    int line;
    GString *text;
} HclScanner;

/* Moves to the next token, past white space and comments. */
G_GNUC_WARN_UNUSED_RESULT bool hcl_scan(HclScanner *scanner, GError **error);

/* A value in a filter. It has no type of its own, so it is read once as each type that it may
 * meet, by Go's rules. */
#pragma once
#include "model/schema/shape.h"

typedef enum { READ_OK, READ_BAD_SYNTAX, READ_OUT_OF_RANGE } Reading;

typedef struct {
    GString *bytes; /* as written; need not be UTF-8 */
    char *text;     /* as a record would hold them, with the stand-in for NUL */

    bool boolean;
    int64_t integer;
    uint64_t natural;
    double real;
    int64_t time;
    Reading as[SHAPE_RECORD + 1]; /* whether the member for that kind holds a value */
} Literal;

Literal *literal_new(const char *bytes, size_t size);

/* ERR_INVALID unless it can be read as this kind of scalar. */
G_GNUC_WARN_UNUSED_RESULT
bool literal_require(const Literal *literal, ShapeKind kind, GError **error);

void literal_free(Literal *literal);

/* The types of Nomad's records, as data, and checking JSON against them. shapes.h has the records.
 *
 * One value of the wrong type makes a Go client refuse a whole list, so whatever is stored is
 * checked first. */
#pragma once
#include "base/json/tree.h"

typedef enum {
    SHAPE_ANY,
    SHAPE_STRING,
    SHAPE_BOOL,
    SHAPE_INT,
    SHAPE_UNSIGNED,
    SHAPE_FLOAT,
    SHAPE_TIME,  /* a string in RFC 3339 */
    SHAPE_BYTES, /* a string in base64 */
    SHAPE_LIST,
    SHAPE_MAP,
    SHAPE_RECORD,
} ShapeKind;

typedef struct Shape Shape;

typedef struct {
    const char *name;
    const Shape *shape;
    bool optional; /* a record or scalar whose empty value is null */
} ShapeMember;

struct Shape {
    ShapeKind kind;
    int bits;                   /* of a whole number */
    const Shape *item;          /* of a list or a map */
    const ShapeMember *members; /* of a record; ends with a zeroed entry */
    bool omits_empty;           /* of a record: Nomad leaves its empty members out */
};

/* A record's member of exactly this name, or NULL. */
const ShapeMember *shape_member(const Shape *record, const char *name);

/* ERR_INVALID, with the path and the cause, for what a Go client could not decode. Null fits every
 * shape. It also tidies what is inside the value: a name in another letter case becomes the
 * member's own (of several, the last counts), and 1.5e3 becomes 1500 where a whole number belongs.
 * Unknown members stay as they are. */
G_GNUC_WARN_UNUSED_RESULT bool shape_check(const Shape *shape, Json *value, GError **error);

/* Removes from a checked record those of its own members that Nomad would leave out. */
void shape_omit_empty(const Shape *record, Json *value);

/* A copy of a checked value as a Go program would hold it: a record has all its own members and no
 * others, and a string that is absent or null is "". */
Json *shape_project(const Shape *shape, Json *value);

/* As shape_project, and as Nomad then stores it: a number or a boolean that is absent is zero, an
 * empty list or map is null, and a record leaves out what Nomad's would. */
Json *shape_complete(const Shape *shape, Json *value);

/* Reports the name of each member that the shape lacks, unless it is null, zero or empty. */
void shape_find_unknown(const Shape *shape, const Json *value,
                        void (*report)(const char *name, void *data), void *data);

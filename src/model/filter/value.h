/* A part of a record as a filter sees it: typed by its shape, and empty where it is left out. */
#pragma once
#include "model/filter/tree.h"

typedef enum {
    VALUE_PRESENT,
    VALUE_NIL,     /* null, where that is not just the empty value */
    VALUE_MISSING, /* no such key, or no parent */
} Presence;

/* Borrows from the record. */
typedef struct {
    Presence presence;
    const Shape *shape; /* when present, never SHAPE_ANY */
    const Json *json;   /* of a list, a map or a record; NULL if it is empty */
    union {
        const char *text; /* of a string, a time or bytes */
        bool boolean;
        int64_t integer;
        uint64_t natural;
        double real;
    };
} Value;

extern const Shape value_any_shape;

/* The shapes of a collection's items, and of its keys or indexes. NULL if it is not one. */
const Shape *value_item_shape(const Shape *collection);
const Shape *value_key_shape(const Shape *collection);

Value value_of(const Shape *shape, const Json *json, bool optional);

/* Go's name for its kind, or "invalid" when it is nil. */
const char *value_kind_name(const Value *value);

/* Whether it is present, and a list or bytes. */
bool value_is_list(const Value *value);
bool value_is(const Value *value, ShapeKind kind);

/* Of a list, bytes or a map. */
size_t value_length(const Value *collection);

Value value_item(const Value *list, size_t position);

/* The value of one of a map's JSON members. */
Value value_entry(const Value *map, const Json *json);

/* Follows a selector, from the record or from one of the `bound` values. */
G_GNUC_WARN_UNUSED_RESULT
bool value_select(const Selector *selector, const Value *record, const Value *bound, Value *value,
                  GError **error);

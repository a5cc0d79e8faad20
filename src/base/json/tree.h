/* JSON trees, on json-c. A tree belongs to one thread, and NULL is JSON's null.
 *
 * json-c's own getters coerce, and some abort on the wrong type. These do neither: a value that is
 * absent or of another type reads as empty. Check input against a shape first
 * (model/schema/shape.h). */
#pragma once
#include "base/error.h"

#include <json-c/json.h>
#include <stdint.h>

typedef json_object Json;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Json, json_object_put)

/* Parses what js_check accepts, which see for `fault`. A bare null is an error. */
G_GNUC_WARN_UNUSED_RESULT
Json *js_parse_bytes(const char *text, size_t size, size_t *fault, GError **error);

/* As js_parse_bytes, for what js_check_within accepts: a tree that is too large is never built.
 * While it parses, it also holds a copy of the text, and one of its longest string. */
G_GNUC_WARN_UNUSED_RESULT
Json *js_parse_within(const char *text, size_t size, size_t most_memory, size_t *fault,
                      GError **error);

/* Parses JSON that allocd or its database wrote, keeping the stand-in for NUL. */
Json *js_parse(const char *text);

/* Compact text, borrowed until the tree is changed, written again or freed. */
const char *js_text(Json *value);

Json *js_copy(Json *value);

/* "a string", "an object" and so on, for errors. */
const char *js_type_name(const Json *value);

bool js_is_object(const Json *value);
bool js_is_array(const Json *value);

/* NULL unless it is a string. */
const char *js_as_string(const Json *value);

/* Any whole number that fits, however it is written: 1.5e3 is exactly 1500. */
bool js_as_int(const Json *value, int64_t *number);

/* Items of an array or members of an object; 0 for anything else. */
size_t js_length(const Json *value);

/* Borrowed. */
Json *js_item(const Json *array, size_t position);
Json *js_member(const Json *object, const char *name);
bool js_has(const Json *object, const char *name);

/* Members by type: "", 0 and false when they are not there. */
const char *js_string(const Json *object, const char *name);
int64_t js_int(const Json *object, const char *name);
bool js_bool(const Json *object, const char *name);

/* These take the value, and return it borrowed. */
Json *js_set(Json *object, const char *name, Json *value);
Json *js_append(Json *array, Json *value);

void js_set_string(Json *object, const char *name, const char *value);
void js_set_int(Json *object, const char *name, int64_t value);
void js_set_double(Json *object, const char *name, double value);
void js_set_bool(Json *object, const char *name, bool value);
void js_remove(Json *object, const char *name);

/* Loops, with a JsCursor of the given name, that do nothing for a value of another type. The body
 * may replace the current value, but not remove it:
 *     JS_EACH_MEMBER (states, task) use(task.name, task.value); */
#define JS_EACH_ITEM(array, item) for (JsCursor item = js_cursor(array); js_next_item(&(item));)
#define JS_EACH_MEMBER(object, member)                                                             \
    for (JsCursor member = js_cursor(object); js_next_member(&(member));)

typedef struct {
    const char *name; /* of a member */
    size_t position;  /* of an item */
    Json *value;

    const Json *container;
    size_t visited;
    struct lh_entry *entry;
} JsCursor;

JsCursor js_cursor(const Json *container);
bool js_next_item(JsCursor *cursor);
bool js_next_member(JsCursor *cursor);

/* The bytes of memory that a tree takes, by the figures in cost.h. */
size_t js_cost(const Json *value);

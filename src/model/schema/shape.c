#include "model/schema/shape.h"

#include "base/clock.h"
#include "base/text.h"

#include <inttypes.h>

typedef struct {
    GString *path; /* to the fault; built on the way out */
    GError **error;
} Check;

const ShapeMember *shape_member(const Shape *record, const char *name)
{
    for (const ShapeMember *member = record->members; member->name; member++)
        if (g_str_equal(member->name, name))
            return member;
    return NULL;
}

/* Go folds case by Unicode's rules, under which a long s is an s. */
static const ShapeMember *member_in_any_case(const Shape *record, const char *name)
{
    g_autofree char *folded = g_str_is_ascii(name) ? NULL : g_utf8_casefold(name, -1);
    for (const ShapeMember *member = record->members; member->name; member++)
        if (!g_ascii_strcasecmp(member->name, folded ? folded : name))
            return member;
    return NULL;
}

/* Nomad writes members in the tables' order, so the one at `next` is nearly always right. */
static const ShapeMember *find_member(const Shape *record, const ShapeMember *next,
                                      const char *name)
{
    for (; next->name; next++)
        if (*next->name == *name && g_str_equal(next->name, name))
            return next;
    return member_in_any_case(record, name);
}

static void restore_names(const Shape *record, Json *object)
{
    g_autoptr(Json) renamed = json_object_new_object();
    while (js_length(object) > 0) {
        JsCursor first = js_cursor(object);
        js_next_member(&first);
        const ShapeMember *member = member_in_any_case(record, first.name);
        js_set(renamed, member ? member->name : first.name, json_object_get(first.value));
        js_remove(object, first.name);
    }
    JS_EACH_MEMBER (renamed, entry)
        js_set(object, entry.name, json_object_get(entry.value));
}

static bool expected(const Check *check, const char *what, const Json *found)
{
    return fail(check->error, ERR_INVALID, "expected %s, found %s", what, js_type_name(found));
}

static bool is_number(const Json *value)
{
    return json_object_is_type(value, json_type_int) ||
           json_object_is_type(value, json_type_double);
}

static bool check_whole(const Check *check, const Shape *shape, Json *value)
{
    if (!is_number(value))
        return expected(check, "a whole number", value);

    g_assert(shape->bits >= 8 && shape->bits <= 64);
    const bool is_signed = shape->kind == SHAPE_INT;
    const uint64_t most = UINT64_MAX >> (64 - shape->bits + is_signed);
    const int64_t least = is_signed ? -(int64_t)most - 1 : 0;
    int64_t number = 0;
    if (js_as_int(value, &number) ? number >= least && (number < 0 || (uint64_t)number <= most)
                                  : json_object_is_type(value, json_type_int) && most == UINT64_MAX)
        return true;
    return fail(check->error, ERR_INVALID,
                "expected a whole number from %" PRId64 " to %" PRIu64 ", found %.40s", least, most,
                js_text(value));
}

static bool check_time(const Check *check, const Json *value)
{
    static const char what[] = "a time such as \"2006-01-02T15:04:05Z\"";
    int64_t time = 0;
    if (!js_as_string(value))
        return expected(check, what, value);
    if (clock_parse(js_as_string(value), &time))
        return true;
    g_autofree char *excerpt = text_excerpt(js_as_string(value));
    return fail(check->error, ERR_INVALID, "expected %s, found %s", what, excerpt);
}

static bool check_bytes(const Check *check, const Json *value)
{
    if (!js_as_string(value))
        return expected(check, "a string in base64", value);
    g_autoptr(GBytes) bytes = text_from_base64(js_as_string(value));
    return bytes || fail(check->error, ERR_INVALID, "the string is not padded, standard base64");
}

/* What to put in place of a checked whole number that is written as a decimal; otherwise NULL. */
static Json *plain_integer(const Shape *shape, const Json *value)
{
    int64_t number = 0;
    return shape->bits && json_object_is_type(value, json_type_double) && js_as_int(value, &number)
               ? json_object_new_int64(number)
               : NULL;
}

G_GNUC_PRINTF(2, 3) static bool fail_at(const Check *check, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *step = g_strdup_vprintf(format, args);
    va_end(args);
    g_string_prepend(check->path, step);
    return false;
}

static bool check_value(const Check *check, const Shape *shape, Json *value);

static bool check_list(const Check *check, const Shape *shape, Json *list)
{
    JS_EACH_ITEM (list, item) {
        if (!check_value(check, shape->item, item.value))
            return fail_at(check, "[%zu]", item.position);
        Json *plain = plain_integer(shape->item, item.value);
        if (plain)
            json_object_array_put_idx(list, item.position, plain);
    }
    return true;
}

static bool check_entry(const Check *check, const Shape *shape, Json *object, const JsCursor *entry)
{
    if (!check_value(check, shape, entry->value))
        return false;
    Json *plain = plain_integer(shape, entry->value);
    if (plain)
        js_set(object, entry->name, plain);
    return true;
}

static bool check_map(const Check *check, const Shape *shape, Json *map)
{
    JS_EACH_MEMBER (map, entry) {
        if (!check_entry(check, shape->item, map, &entry)) {
            g_autofree char *key = text_excerpt(entry.name);
            return fail_at(check, "[%s]", key);
        }
    }
    return true;
}

static bool check_record(const Check *check, const Shape *shape, Json *record)
{
    const ShapeMember *next = shape->members;
    bool misnamed = false;
    JS_EACH_MEMBER (record, entry) {
        const ShapeMember *member = find_member(shape, next, entry.name);
        if (!member)
            continue;
        if (!check_entry(check, member->shape, record, &entry))
            return fail_at(check, ".%s", member->name);
        misnamed |= !g_str_equal(member->name, entry.name);
        next = member + 1;
    }
    if (misnamed)
        restore_names(shape, record);
    return true;
}

static bool check_value(const Check *check, const Shape *shape, Json *value)
{
    switch (value ? shape->kind : SHAPE_ANY) {
    case SHAPE_ANY:
        break;
    case SHAPE_STRING:
        return js_as_string(value) || expected(check, "a string", value);
    case SHAPE_BOOL:
        return json_object_is_type(value, json_type_boolean) ||
               expected(check, "true or false", value);
    case SHAPE_INT:
    case SHAPE_UNSIGNED:
        return check_whole(check, shape, value);
    case SHAPE_FLOAT:
        return is_number(value) || expected(check, "a number", value);
    case SHAPE_TIME:
        return check_time(check, value);
    case SHAPE_BYTES:
        return check_bytes(check, value);
    case SHAPE_LIST:
        return js_is_array(value) ? check_list(check, shape, value)
                                  : expected(check, "an array", value);
    case SHAPE_MAP:
        return js_is_object(value) ? check_map(check, shape, value)
                                   : expected(check, "an object", value);
    case SHAPE_RECORD:
        return js_is_object(value) ? check_record(check, shape, value)
                                   : expected(check, "an object", value);
    }
    return true;
}

bool shape_check(const Shape *shape, Json *value, GError **error)
{
    g_autoptr(GString) path = g_string_new(NULL);
    if (check_value(&(Check){path, error}, shape, value))
        return true;
    return path->len > 0 && fail_within(error, "%s", path->str + (path->str[0] == '.'));
}

static bool is_empty(const ShapeMember *member, Json *value)
{
    if (!value || member->optional)
        return !value;

    switch (member->shape->kind) {
    case SHAPE_LIST:
    case SHAPE_MAP:
        return js_length(value) == 0;
    case SHAPE_RECORD:
        JS_EACH_MEMBER (value, entry) {
            const ShapeMember *inner = shape_member(member->shape, entry.name);
            if (inner ? !is_empty(inner, entry.value) : entry.value != NULL)
                return false;
        }
        return true;
    case SHAPE_ANY:
        return false;
    default:
        /* json-c's idea of false: false, 0 and "". */
        return !json_object_get_boolean(value);
    }
}

void shape_omit_empty(const Shape *record, Json *value)
{
    for (const ShapeMember *member = record->members; record->omits_empty && member->name; member++)
        if (is_empty(member, js_member(value, member->name)))
            js_remove(value, member->name);
}

Json *shape_project(const Shape *shape, Json *value)
{
    Json *copy = NULL;
    switch (shape->kind) {
    case SHAPE_STRING:
        return value ? json_object_get(value) : json_object_new_string("");
    case SHAPE_LIST:
        copy = value ? json_object_new_array() : NULL;
        JS_EACH_ITEM (value, item)
            js_append(copy, shape_project(shape->item, item.value));
        return copy;
    case SHAPE_MAP:
        copy = value ? json_object_new_object() : NULL;
        JS_EACH_MEMBER (value, entry)
            js_set(copy, entry.name, shape_project(shape->item, entry.value));
        return copy;
    case SHAPE_RECORD:
        copy = json_object_new_object();
        for (const ShapeMember *member = shape->members; member->name; member++) {
            Json *inner = js_member(value, member->name);
            js_set(copy, member->name,
                   inner || !member->optional ? shape_project(member->shape, inner) : NULL);
        }
        return copy;
    default:
        return json_object_get(value);
    }
}

/* Takes a projection. */
static Json *settle(const Shape *shape, Json *value)
{
    switch (shape->kind) {
    case SHAPE_BOOL:
        return value ? value : json_object_new_boolean(false);
    case SHAPE_INT:
    case SHAPE_UNSIGNED:
    case SHAPE_FLOAT:
        return value ? value : json_object_new_int(0);
    case SHAPE_LIST:
    case SHAPE_MAP:
        JS_EACH_ITEM (value, item)
            json_object_array_put_idx(value, item.position,
                                      settle(shape->item, json_object_get(item.value)));
        JS_EACH_MEMBER (value, entry)
            js_set(value, entry.name, settle(shape->item, json_object_get(entry.value)));
        if (!js_length(value))
            g_clear_pointer(&value, json_object_put);
        return value;
    case SHAPE_RECORD:
        for (const ShapeMember *member = shape->members; member->name; member++) {
            Json *inner = js_member(value, member->name);
            if (inner || !member->optional)
                js_set(value, member->name, settle(member->shape, json_object_get(inner)));
        }
        if (shape->omits_empty)
            shape_omit_empty(shape, value);
        return value;
    default:
        return value;
    }
}

Json *shape_complete(const Shape *shape, Json *value)
{
    return settle(shape, shape_project(shape, value));
}

void shape_find_unknown(const Shape *shape, const Json *value,
                        void (*report)(const char *name, void *data), void *data)
{
    JS_EACH_ITEM (shape->kind == SHAPE_LIST ? value : NULL, item)
        shape_find_unknown(shape->item, item.value, report, data);
    JS_EACH_MEMBER (shape->kind == SHAPE_RECORD ? value : NULL, given) {
        const ShapeMember *member = shape_member(shape, given.name);
        if (member)
            shape_find_unknown(member->shape, given.value, report, data);
        else if (js_length(given.value) || json_object_get_boolean(given.value))
            report(given.name, data);
    }
}

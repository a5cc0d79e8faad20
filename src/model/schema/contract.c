#include "model/schema/contract.h"

#include "base/crypto/secret.h"

static void *item_at(const Member *list, const GArray *items, guint position)
{
    return items->data + position * list->item_size;
}

static bool is_zero(const Member *member, const void *field)
{
    switch (member->type) {
    case FIELD_TEXT:
        return !*(const char *const *)field;
    case FIELD_INT:
        return !*(const int64_t *)field;
    case FIELD_BOOL:
        return !*(const bool *)field;
    case FIELD_JSON:
        return !*(Json *const *)field;
    case FIELD_LIST:
        return !*(GArray *const *)field;
    case FIELD_STRUCT:
        for (const Member *each = member->inner; each->type; each++)
            if (!is_zero(each, (const char *)field + each->offset))
                return false;
    }
    return true;
}

static Json *encode_field(const Member *member, const void *field)
{
    switch (member->type) {
    case FIELD_TEXT:
        return is_zero(member, field) ? NULL : json_object_new_string(*(const char *const *)field);
    case FIELD_INT:
        return json_object_new_int64(*(const int64_t *)field);
    case FIELD_BOOL:
        return json_object_new_boolean(*(const bool *)field);
    case FIELD_JSON:
        return json_object_get(*(Json *const *)field);
    case FIELD_STRUCT:
        return contract_encode(member->inner, field);
    case FIELD_LIST:
        break;
    }
    const GArray *items = *(GArray *const *)field;
    Json *array = json_object_new_array();
    for (guint i = 0; items && i < items->len; i++)
        js_append(array, encode_field(member->inner, item_at(member, items, i)));
    return array;
}

static void encode_members(const Member *members, const char *value, Json *object)
{
    for (const Member *member = members; member->type; member++) {
        const char *field = value + member->offset;
        g_assert(member->name || member->type == FIELD_STRUCT);
        if (!member->name)
            encode_members(member->inner, field, object);
        else if (member->presence != MAY_BE_ABSENT || !is_zero(member, field))
            js_set(object, member->name, encode_field(member, field));
    }
}

Json *contract_encode(const Member *members, const void *value)
{
    Json *object = json_object_new_object();
    encode_members(members, value, object);
    return object;
}

static bool wrong_type(const Json *json, const char *expected, GError **error)
{
    return fail(error, ERR_INTERNAL, "expected %s, got %s", expected, js_type_name(json));
}

static bool decode_field(const Member *member, Json *json, void *field, GError **error)
{
    if (member->type == FIELD_LIST)
        *(GArray **)field = g_array_new(FALSE, TRUE, member->item_size);
    if (!json && member->presence != REQUIRED)
        return true;

    switch (member->type) {
    case FIELD_TEXT:
        contract_set_text(field, js_as_string(json));
        return js_as_string(json) || wrong_type(json, "a string", error);
    case FIELD_INT:
        return js_as_int(json, field) || wrong_type(json, "a whole number", error);
    case FIELD_BOOL:
        *(bool *)field = json_object_get_boolean(json);
        return json_object_is_type(json, json_type_boolean) || wrong_type(json, "a boolean", error);
    case FIELD_JSON:
        *(Json **)field = json_object_get(json);
        return js_is_object(json) || wrong_type(json, "an object", error);
    case FIELD_STRUCT:
        return contract_decode(member->inner, json, field, error);
    case FIELD_LIST:
        break;
    }
    if (!js_is_array(json))
        return wrong_type(json, "an array", error);
    const GArray *items = g_array_set_size(*(GArray **)field, js_length(json));
    JS_EACH_ITEM (json, item)
        if (!decode_field(member->inner, item.value, item_at(member, items, item.position), error))
            return fail_within(error, "item %zu", item.position);
    return true;
}

bool contract_decode(const Member *members, Json *json, void *value, GError **error)
{
    if (!js_is_object(json))
        return wrong_type(json, "an object", error);
    for (const Member *member = members; member->type; member++) {
        const char *name = member->name;
        Json *given = name ? js_member(json, name) : json;
        if (!given && member->presence != MAY_BE_ABSENT && !js_has(json, name))
            return fail(error, ERR_INTERNAL, "%s is missing", name);
        if (!decode_field(member, given, (char *)value + member->offset, error))
            return name && fail_within(error, "%s", name);
    }
    return true;
}

static void clear_field(const Member *member, void *field)
{
    if (member->type == FIELD_TEXT) {
        contract_set_text(field, NULL);
    } else if (member->type == FIELD_JSON) {
        json_object_put(g_steal_pointer((Json **)field));
    } else if (member->type == FIELD_STRUCT) {
        contract_clear(member->inner, field);
    } else if (member->type == FIELD_LIST) {
        g_autoptr(GArray) items = g_steal_pointer((GArray **)field);
        for (guint i = 0; items && i < items->len; i++)
            clear_field(member->inner, item_at(member, items, i));
    }
}

void contract_clear(const Member *members, void *value)
{
    for (const Member *member = members; member->type; member++)
        clear_field(member, (char *)value + member->offset);
}

void contract_set_text(const char **field, const char *text)
{
    Secret *old = (Secret *)*field;
    *field = g_strdup(text);
    secret_free(old);
}

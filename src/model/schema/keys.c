#include "model/schema/keys.h"

#include "base/id.h"
#include "base/text.h"

#include <inttypes.h>
#include <string.h>

bool key_require(const Json *record, const char *name, GError **error)
{
    return *js_string(record, name) || js_int(record, name) ||
           fail(error, ERR_INVALID, "%s is missing or empty", name);
}

bool key_check_id(Json *record, const char *name, GError **error)
{
    Id id;
    if (!*js_string(record, name))
        return true;
    if (!id_parse(js_string(record, name), &id, error))
        return fail_within(error, "%s", name);
    js_set_string(record, name, id.text);
    return true;
}

bool key_check_text(const Json *record, const char *name, GError **error)
{
    return strlen(js_string(record, name)) <= KEY_MAX_BYTES ||
           fail(error, ERR_INVALID, "%s: longer than the limit of %d bytes", name, KEY_MAX_BYTES);
}

bool key_check_index(const Json *record, const char *name, GError **error)
{
    const Json *value = js_member(record, name);
    int64_t index = 0;
    return !value || (js_as_int(value, &index) && index >= 0 && index <= KEY_MAX_INDEX) ||
           fail(error, ERR_INVALID, "%s: expected a whole number from 0 to %" PRId64, name,
                KEY_MAX_INDEX);
}

bool key_check_indexes(const Json *record, GError **error)
{
    return key_check_index(record, "CreateIndex", error) &&
           key_check_index(record, "ModifyIndex", error) &&
           key_require(record, "CreateIndex", error) && key_require(record, "ModifyIndex", error);
}

bool key_is_name(const char *text)
{
    const size_t length = strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-");
    return !text[length] && length > 0 && length <= KEY_MAX_NAME;
}

bool key_check_namespace(Json *record, GError **error)
{
    if (!*js_string(record, "Namespace"))
        js_set_string(record, "Namespace", "default");

    const char *name = js_string(record, "Namespace");
    if (key_is_name(name))
        return true;
    g_autofree char *excerpt = text_excerpt(name);
    return fail(error, ERR_INVALID, "Namespace: %s is not 1 to %d letters, digits and hyphens",
                excerpt, KEY_MAX_NAME);
}

/* Making a child of a parameterized job. */
#include "base/clock.h"
#include "base/id.h"
#include "base/text.h"
#include "model/job/job_spec.h"
#include "model/job/steps.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_PAYLOAD = 16 << 10, MAX_META = 64 << 10, MAX_PREFIX = 256 };

static bool check_payload(const Json *rules, const Json *request, GError **error)
{
    const char *rule = js_string(rules, "Payload");
    g_autoptr(GBytes) payload = text_from_base64(js_string(request, "Payload"));
    const size_t size = payload ? g_bytes_get_size(payload) : 0;
    if (!size && g_str_equal(rule, "required"))
        return fail(error, ERR_INVALID,
                    "Payload is not provided but required by parameterized job");
    if (size && g_str_equal(rule, "forbidden"))
        return fail(error, ERR_INVALID, "Payload provided but forbidden by parameterized job");
    return size <= MAX_PAYLOAD ||
           fail(error, ERR_INVALID, "Payload exceeds maximum size; %zu > %d", size, MAX_PAYLOAD);
}

static bool lists(const Json *names, const char *name)
{
    JS_EACH_ITEM (names, item)
        if (!g_strcmp0(js_as_string(item.value), name))
            return true;
    return false;
}

static void note(GString *names, const char *name)
{
    g_autofree char *excerpt = text_bare_excerpt(name);
    g_string_append_printf(names, "%s%s", names->len ? " " : "", excerpt);
}

static bool check_meta(const Json *rules, Json *meta, GError **error)
{
    const Json *required = js_member(rules, "MetaRequired");
    if (strlen(js_text(meta)) > MAX_META)
        return fail(error, ERR_INVALID, "Meta is over the limit of 64 KiB");

    g_autoptr(GString) names = g_string_new(NULL);
    JS_EACH_MEMBER (meta, entry)
        if (!lists(required, entry.name) && !lists(js_member(rules, "MetaOptional"), entry.name))
            note(names, entry.name);
    if (names->len)
        return fail(error, ERR_INVALID, "Dispatch request included unpermitted metadata keys: [%s]",
                    names->str);

    JS_EACH_ITEM (required, name)
        if (!js_has(meta, js_as_string(name.value)))
            note(names, js_as_string(name.value));
    return !names->len || fail(error, ERR_INVALID,
                               "Dispatch did not provide required meta keys: [%s]", names->str);
}

static bool check_request(const Json *parent, const Json *request, GError **error)
{
    const Json *rules = js_member(parent, "ParameterizedJob");
    const char *prefix = js_string(request, "IdPrefixTemplate");
    g_autofree char *id = text_excerpt(js_string(parent, "ID"));
    if (!rules || js_bool(parent, "Dispatched"))
        return fail(error, ERR_INVALID, "Specified job %s is not a parameterized job", id);
    if (js_bool(parent, "Stop"))
        return fail(error, ERR_CONFLICT, "Specified job %s is stopped", id);
    if (strlen(prefix) > MAX_PREFIX || strchr(prefix, ' ') || has_control(prefix))
        return fail(error, ERR_INVALID,
                    "IdPrefixTemplate takes up to %d bytes, and no space or control character",
                    MAX_PREFIX);
    if (js_int(request, "Priority") < 0 || js_int(request, "Priority") > 100)
        return fail(error, ERR_INVALID, "dispatch job priority must be between [1, 100]");
    return check_payload(rules, request, error) &&
           check_meta(rules, js_member(request, "Meta"), error);
}

Json *job_dispatch(Json *parent, const Json *request, int64_t now, GError **error)
{
    if (!check_request(parent, request, error))
        return NULL;

    const char *prefix = js_string(request, "IdPrefixTemplate");
    const Id chance = id_random();
    g_autofree char *id =
        g_strdup_printf("%s/dispatch-%s%s%" PRId64 "-%.8s", js_string(parent, "ID"), prefix,
                        *prefix ? "-" : "", now / SECOND, chance.text);
    Json *child = js_copy(parent);
    js_set_string(child, "ID", id);
    js_set_string(child, "Name", id);
    js_set_string(child, "ParentID", js_string(parent, "ID"));
    js_set_bool(child, "Dispatched", true);
    if (*js_string(request, "Payload"))
        js_set_string(child, "Payload", js_string(request, "Payload"));
    if (js_int(request, "Priority"))
        js_set_int(child, "Priority", js_int(request, "Priority"));

    JS_EACH_MEMBER (js_member(request, "Meta"), entry) {
        Json *meta = js_member(child, "Meta");
        js_set(meta ? meta : js_set(child, "Meta", json_object_new_object()), entry.name,
               js_copy(entry.value));
    }
    return child;
}

#include "model/identity/variable.h"

#include "base/error.h"
#include "base/text.h"

#include <string.h>

enum { MAX_PATH_LENGTH = 128, MAX_ITEMS_BYTES = 64 << 10 };

bool variable_check_path(const char *path, GError **error)
{
    g_autofree char *excerpt = text_excerpt(path);
    return (*path && strlen(path) <= MAX_PATH_LENGTH &&
            !path[strspn(path, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_~/")]) ||
           fail(error, ERR_INVALID, "invalid path %s: it takes 1 to %d letters, digits and -_~/",
                excerpt, MAX_PATH_LENGTH);
}

static bool is_reserved(const char *path)
{
    g_auto(GStrv) parts = g_strsplit(path, "/", 3);
    return g_str_equal(parts[0], "nomad") && g_strcmp0(parts[1], "jobs") != 0 &&
           !(g_strcmp0(parts[1], "job-templates") == 0 && parts[2]);
}

bool variable_check(const char *path, const Json *body, GError **error)
{
    size_t size = 0;
    JS_EACH_MEMBER (js_member(body, "Items"), item)
        size += strlen(item.name) + strlen(js_as_string(item.value));
    if (!variable_check_path(path, error))
        return false;
    if (is_reserved(path))
        return fail(error, ERR_INVALID,
                    "only paths at \"nomad/jobs\" or \"nomad/job-templates\" and below are valid "
                    "paths under the top-level \"nomad\" directory");
    if (js_member(body, "Lock"))
        return fail(error, ERR_INVALID, "allocd does not support variable locks");
    if (!js_length(js_member(body, "Items")))
        return fail(error, ERR_INVALID, "variable missing required Items object");
    return size <= MAX_ITEMS_BYTES ||
           fail(error, ERR_INVALID, "variables are limited to 64KiB in total size");
}

#include "model/task/task_config.h"

#include "base/text.h"

#include <string.h>

#define SPACE " \t\n"
#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-."

/* The dotted name that `a.b["c"]` stands for; NULL if the text is no such path. */
static char *read_name(const char *text)
{
    g_autoptr(GString) name = g_string_new(NULL);
    while (*text) {
        const bool is_quoted = name->len && g_str_has_prefix(text, "[\"");
        const size_t length = is_quoted ? strcspn(text + 2, "\"") : strspn(text, NAME_CHARACTERS);
        if (is_quoted ? !g_str_has_prefix(text + 2 + length, "\"]") : !length)
            return NULL;
        g_string_append(name, is_quoted ? "." : "");
        g_string_append_len(name, is_quoted ? text + 2 : text, (gssize)length);
        text += is_quoted ? length + 4 : length;
    }
    return g_string_free(g_steal_pointer(&name), FALSE);
}

/* Whether an unknown name is a mistake. A script may set others itself, such as NOMAD_TOKEN. */
static bool is_nomads(const char *name)
{
    static const char *const prefixes[] = {"node.",       "attr.",       "meta.",
                                           "env.",        "NOMAD_PORT_", "NOMAD_IP_",
                                           "NOMAD_ADDR_", "NOMAD_HOST_", "NOMAD_ALLOC_PORT_"};
    /* To a shell, ${NOMAD_X-word} gives a default. */
    if (g_str_has_prefix(name, "NOMAD_") && strchr(name, '-'))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(name, prefixes[i]))
            return true;
    return false;
}

/* A literal, a call, an operator or a strip marker, none of which a shell takes after ${. */
static bool is_expression(const char *inside)
{
    return g_regex_match_simple("^([\"(~]|[\\w.-]+(\\(|\\s+[-+*/%?<>=!&|])|\\d+[+*/<>]\\d)", inside,
                                0, 0);
}

static void refuse(const Names *names, const char *inside, const char *cause)
{
    g_autofree char *excerpt = text_bare_excerpt(inside);
    js_set_string(names->unmet, excerpt, cause);
}

/* `inside` is what stands between the braces. NULL if it is to stay as written. */
static const char *evaluate(const Names *names, const char *inside)
{
    g_autofree char *name = read_name(inside);
    if (!name && g_str_has_prefix(inside, "secret."))
        return task_env_look_up(names, inside);
    if (!name) {
        if (is_expression(inside))
            refuse(names, inside, "allocd does not support HCL expressions in config");
        return NULL;
    }
    const char *value = g_str_has_prefix(name, "env.")
                            ? js_as_string(js_member(names->variables, name + strlen("env.")))
                            : task_env_look_up(names, name);
    if (!value && is_nomads(name))
        refuse(names, inside, "the task has no such variable; to pass it on, escape it as $${");
    return value;
}

static bool starts_directive(const char *text)
{
    if (!g_str_has_prefix(text, "%{"))
        return false;
    text += 2 + strspn(text + 2, "~" SPACE);
    return g_str_has_prefix(text, "if ") || g_str_has_prefix(text, "for ");
}

/* Appends what the start of the text stands for, and gives the rest. */
static const char *expand_next(const Names *names, const char *text, GString *out)
{
    if (g_str_has_prefix(text, "$${") || g_str_has_prefix(text, "%%{")) {
        g_string_append_len(out, text + 1, 2);
        return text + 3;
    }
    if (starts_directive(text))
        js_set_string(names->unmet, "...", "allocd does not support %{if} or %{for} in config");

    const size_t length = g_str_has_prefix(text, "${") ? strcspn(text + 2, "${}") : 0;
    if (length && text[2 + length] == '}') {
        g_autofree char *inside = g_strstrip(g_strndup(text + 2, length));
        if (task_env_append(names, out, inside, evaluate(names, inside)))
            return text + length + 3;
    }
    const size_t plain = 1 + strcspn(text + 1, "$%");
    g_string_append_len(out, text, (gssize)plain);
    return text + plain;
}

char *task_config_expand(const Names *names, const char *text)
{
    GString *out = g_string_new(NULL);
    while (text && *text)
        text = expand_next(names, text, out);
    return g_string_free(out, FALSE);
}

#include "base/config/settings.h"

#include "base/clock.h"
#include "base/config/config_file.h"
#include "base/crypto/secret.h"
#include "base/text.h"

#include <inttypes.h>

typedef struct {
    Secret *text; /* a connection string may hold a password */
    gboolean flagged;
    int64_t number;
} Value;

struct Settings {
    const Setting *known;
    Value *values;
    size_t count;
    char **operands;
    char *file;
};

static char *variable_name(const char *setting)
{
    g_autofree char *upper = g_ascii_strup(setting, -1);
    return g_strconcat("ALLOCD_", g_strdelimit(upper, "-", '_'), NULL);
}

static const char *from_environment(const char *setting)
{
    g_autofree char *name = variable_name(setting);
    const char *text = g_getenv(name);
    return text && *text ? text : NULL;
}

static bool parse_flags(Settings *settings, const Usage *usage, char **arguments, GError **error)
{
    g_autoptr(GPtrArray) helps = g_ptr_array_new_with_free_func(g_free);
    g_autofree GOptionEntry *entries = g_new0(GOptionEntry, settings->count + 3);
    for (size_t i = 0; i < settings->count; i++) {
        const Setting *setting = &settings->known[i];
        Value *value = &settings->values[i];
        const bool is_switch = setting->kind == SETTING_SWITCH;
        g_ptr_array_add(helps, setting->fallback ? g_strdup_printf("%s (default: %s)",
                                                                   setting->help, setting->fallback)
                                                 : g_strdup(setting->help));
        entries[i] =
            (GOptionEntry){.long_name = setting->name,
                           .arg = is_switch ? G_OPTION_ARG_NONE : G_OPTION_ARG_FILENAME,
                           .arg_data = is_switch ? (void *)&value->flagged : (void *)&value->text,
                           .description = helps->pdata[i],
                           .arg_description = setting->placeholder};
    }
    entries[settings->count] = (GOptionEntry){
        "config", 0, 0, G_OPTION_ARG_FILENAME, &settings->file, "Read settings from this file",
        "FILE"};
    entries[settings->count + 1] =
        (GOptionEntry){G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &settings->operands};

    g_autoptr(GOptionContext) context = g_option_context_new(usage->operands);
    g_option_context_set_summary(context, usage->summary);
    g_option_context_set_description(
        context, "A setting may also come from ALLOCD_<NAME> or from the file, in that order.");
    g_option_context_add_main_entries(context, entries, NULL);

    g_auto(GStrv) copy = g_strdupv(arguments);
    if (!g_option_context_parse_strv(context, &copy, error))
        return false;
    if (settings->operands && !usage->operands)
        return fail(error, ERR_INVALID, "unexpected argument '%s'", settings->operands[0]);
    return true;
}

static bool parse_switch(const char *text, int64_t *number)
{
    g_autofree char *lower = g_ascii_strdown(text, -1);
    bool on = g_str_equal(lower, "yes") || g_str_equal(lower, "on");
    const bool known =
        on || g_str_equal(lower, "no") || g_str_equal(lower, "off") || text_to_bool(lower, &on);
    *number = on;
    return known;
}

static bool convert(const Setting *setting, Value *value, GError **error)
{
    g_autofree char *found = setting->kind == SETTING_TEXT ? NULL : text_excerpt(value->text);
    if (setting->kind == SETTING_SWITCH && !parse_switch(value->text, &value->number))
        return fail(error, ERR_INVALID, "expected true or false, found %s", found);

    if (setting->kind == SETTING_NUMBER &&
        !g_ascii_string_to_signed(value->text, 10, setting->least, setting->most, &value->number,
                                  NULL))
        return fail(error, ERR_INVALID,
                    "expected a whole number from %" PRId64 " to %" PRId64 ", found %s",
                    setting->least, setting->most, found);

    if (setting->kind == SETTING_DURATION &&
        (!duration_parse(value->text, &value->number) || value->number < setting->least ||
         value->number > setting->most)) {
        g_autofree char *least = duration_format(setting->least);
        g_autofree char *most = duration_format(setting->most);
        return fail(error, ERR_INVALID, "expected a duration from %s to %s, found %s", least, most,
                    found);
    }
    return true;
}

static bool resolve(const Setting *setting, Value *value, GHashTable *file, const char *path,
                    GError **error)
{
    g_autofree char *variable = variable_name(setting->name);
    g_autofree char *origin = NULL;
    const char *text = NULL;

    if (value->text || value->flagged) {
        origin = g_strconcat("--", setting->name, NULL);
        text = "true";
    } else if ((text = from_environment(setting->name))) {
        origin = g_strdup(variable);
    } else if (file && (text = g_hash_table_lookup(file, setting->name))) {
        origin = g_strdup_printf("%s: %s", path, setting->name);
    } else if (!(text = setting->fallback)) {
        return !setting->required ||
               fail(error, ERR_INVALID, "give --%s, or set %s", setting->name, variable);
    }
    if (!value->text)
        value->text = g_strdup(text);
    return convert(setting, value, error) || fail_within(error, "%s", origin);
}

Settings *settings_load(const Usage *usage, const Usage *const *all, char **arguments,
                        GError **error)
{
    g_autoptr(Settings) settings = g_new0(Settings, 1);
    settings->known = usage->settings;
    while (settings->known[settings->count].name)
        settings->count++;
    settings->values = g_new0(Value, settings->count);

    if (!parse_flags(settings, usage, arguments, error))
        return NULL;

    if (!settings->file)
        settings->file = g_strdup(from_environment("config"));
    const char *path = settings->file;
    g_autoptr(GHashTable) file = path ? config_file_read(path, usage, all, error) : NULL;
    if (path && !file)
        return NULL;

    for (size_t i = 0; i < settings->count; i++)
        if (!resolve(&settings->known[i], &settings->values[i], file, path, error))
            return NULL;
    return g_steal_pointer(&settings);
}

static const Value *value_of(const Settings *settings, const char *name)
{
    for (size_t i = 0; i < settings->count; i++)
        if (g_str_equal(settings->known[i].name, name))
            return &settings->values[i];
    g_error("the command has no setting %s", name);
}

const char *settings_text(const Settings *settings, const char *name)
{
    return value_of(settings, name)->text;
}

int64_t settings_number(const Settings *settings, const char *name)
{
    return value_of(settings, name)->number;
}

bool settings_switch(const Settings *settings, const char *name)
{
    return value_of(settings, name)->number != 0;
}

const char *settings_file(const Settings *settings)
{
    return settings->file;
}

const char *const *settings_operands(const Settings *settings)
{
    static const char *const none[] = {NULL};
    return settings->operands ? (const char *const *)settings->operands : none;
}

void settings_free(Settings *settings)
{
    for (size_t i = 0; i < settings->count; i++)
        secret_free(settings->values[i].text);
    g_free(settings->values);
    g_strfreev(settings->operands);
    g_free(settings->file);
    g_free(settings);
}

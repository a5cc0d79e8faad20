/* GLib's key files do the parsing. They get one line at a time, since GLib names no line in its
 * errors, lets a name be set twice, and knows neither quotes nor comments at a line's end. */
#include "base/config/config_file.h"

#include "base/crypto/secret.h"
#include "base/os/file.h"

#include <string.h>

#define COMMON_GROUP "allocd"

/* A space, a no-break one too; and a character that is invisible but is no plain space or tab. */
#define SPACE "[\\s\\x{200B}\\x{FEFF}]"
#define ODD_CHARACTER "(?![ \\t])[\\p{Z}\\p{Cc}\\p{Cf}]"

enum { MAX_FILE_SIZE = 1 << 20 };

typedef struct {
    const Usage *const *all;
    const Usage *group;  /* NULL in the part for every command */
    GHashTable *entries; /* "group/name" to value */
} Reader;

/* What the pattern's first group matched; NULL if the text does not match. */
static char *capture(const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(regex, text, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

/* The text before any comment, without spaces at its ends. */
static char *trim(const char *text)
{
    return capture("^" SPACE "*+((?:" SPACE "*+(?![#;])(?:(?!" SPACE ").)++)*+)", text);
}

static bool check_characters(const char *text, GError **error)
{
    g_autofree char *odd = capture("(" ODD_CHARACTER ")", text);
    return !odd || fail(error, ERR_INVALID,
                        "it has a no-break space or another invisible character (U+%04X): type "
                        "it again, or put the value in quotes to keep that",
                        g_utf8_get_char(odd));
}

static bool is_known(const Reader *reader, const char *name)
{
    for (const Usage *const *usage = reader->all; *usage; usage++)
        for (const Setting *setting = (*usage)->settings; setting->name; setting++)
            if ((!reader->group || reader->group == *usage) && g_str_equal(setting->name, name))
                return true;
    return false;
}

static char *entry_key(const Usage *group, const char *name)
{
    return g_strconcat(group ? group->name : COMMON_GROUP, "/", name, NULL);
}

static bool enter_group(Reader *reader, const char *heading, GError **error)
{
    g_autofree char *name = trim(heading);
    reader->group = NULL;
    for (const Usage *const *usage = reader->all; *usage; usage++)
        if (!g_ascii_strcasecmp((*usage)->name, name))
            reader->group = *usage;
    return reader->group || !g_ascii_strcasecmp(name, COMMON_GROUP) ||
           fail(error, ERR_INVALID, "there is no command [%s]", name);
}

static Secret *unquote(const char *text, GError **error)
{
    g_autoptr(Secret) value = trim(text);
    if (*value == '"' || *value == '\'') {
        Secret *inside =
            capture("^" SPACE "*+(?|\"([^\"]*)\"|'([^']*)')" SPACE "*+(?:[#;]|$)", text);
        if (!inside)
            fail(error, ERR_INVALID,
                 "a value that opens with a quote must end at the matching one");
        return inside;
    }
    if (g_unichar_type(g_utf8_get_char(value)) == G_UNICODE_INITIAL_PUNCTUATION) {
        fail(error, ERR_INVALID, "use straight quotes around a value");
        return NULL;
    }
    return check_characters(value, error) ? g_steal_pointer(&value) : NULL;
}

static bool add_entry(Reader *reader, const char *key, const char *text, GError **error)
{
    g_autofree char *word = capture("^([\\w-]+)" SPACE "*$", key);
    if (!word)
        return check_characters(key, error) && fail(error, ERR_INVALID, "expected name = value");
    g_autofree char *name = g_strdelimit(g_ascii_strdown(word, -1), "_", '-');
    if (!is_known(reader, name))
        return fail(error, ERR_INVALID, "there is no setting '%s' here", name);

    Secret *value = unquote(text, error);
    return value && (g_hash_table_insert(reader->entries, entry_key(reader->group, name), value) ||
                     fail(error, ERR_INVALID, "'%s' is set twice", name));
}

static bool read_line(Reader *reader, const char *line, GError **error)
{
    g_autoptr(Secret) bare = trim(line);
    if (!*bare)
        return true;

    /* An entry keeps its end, where what looks like a comment may be inside quotes. */
    const bool is_heading = *bare == '[';
    g_autoptr(Secret) text =
        is_heading ? g_strdup(bare) : g_strconcat("[-]\n", strstr(line, bare), NULL);
    g_autoptr(GKeyFile) file = g_key_file_new();
    if (!g_key_file_load_from_data(file, text, -1, G_KEY_FILE_KEEP_TRANSLATIONS, NULL))
        return check_characters(bare, error) &&
               fail(error, ERR_INVALID, "expected %s", is_heading ? "[command]" : "name = value");

    g_autofree char *group = g_key_file_get_start_group(file);
    if (is_heading)
        return enter_group(reader, group, error);
    g_auto(GStrv) keys = g_key_file_get_keys(file, group, NULL, NULL);
    g_autoptr(Secret) value = g_key_file_get_value(file, group, *keys, NULL);
    return add_entry(reader, *keys, value, error);
}

static GHashTable *new_table(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)secret_free);
}

GHashTable *config_file_read(const char *path, const Usage *usage, const Usage *const *all,
                             GError **error)
{
    g_autoptr(Secret) text = file_read_text(path, MAX_FILE_SIZE, error);
    if (!text)
        return NULL;

    g_autoptr(GHashTable) entries = new_table();
    Reader reader = {.all = all, .entries = entries};
    g_auto(GStrv) lines = g_regex_split_simple("\\r\\n?|\\n", text, G_REGEX_RAW, 0);
    for (int i = 0; lines[i]; i++) {
        if (!read_line(&reader, lines[i], error)) {
            fail_within(error, "%s: line %d", path, i + 1);
            return NULL;
        }
    }

    GHashTable *values = new_table();
    for (const Setting *setting = usage->settings; setting->name; setting++) {
        g_autofree char *own = entry_key(usage, setting->name);
        g_autofree char *common = entry_key(NULL, setting->name);
        const char *value =
            g_hash_table_lookup(entries, g_hash_table_contains(entries, own) ? own : common);
        if (value && *value)
            g_hash_table_insert(values, g_strdup(setting->name), g_strdup(value));
    }
    return values;
}

#include "base/config/config_file.h"

#include "base/crypto/secret.h"
#include "base/os/file.h"

#include <string.h>

#define COMMON_GROUP "allocd"

enum { MAX_FILE_SIZE = 1 << 20 };

typedef struct {
    const Usage *const *all;
    const Usage *group;  /* NULL in the part for every command */
    GHashTable *entries; /* "group/name" to value */
} Reader;

static bool knows(const Usage *usage, const char *name)
{
    for (const Setting *setting = usage->settings; setting->name; setting++)
        if (g_str_equal(setting->name, name))
            return true;
    return false;
}

static bool is_known(const Reader *reader, const char *name)
{
    for (const Usage *const *usage = reader->all; *usage; usage++)
        if ((!reader->group || reader->group == *usage) && knows(*usage, name))
            return true;
    return false;
}

static char *entry_key(const Usage *group, const char *name)
{
    return g_strconcat(group ? group->name : COMMON_GROUP, "/", name, NULL);
}

/* Text that is pasted from a web page has no-break spaces, and some of no width. */
static bool is_space(const char *at)
{
    const gunichar character = g_utf8_get_char(at);
    return g_unichar_isspace(character) || character == 0x200B || character == 0xFEFF;
}

static char *after_spaces(char *text)
{
    while (is_space(text))
        text = g_utf8_next_char(text);
    return text;
}

/* Cuts off a comment, which starts the text or follows a space, and the spaces at both ends. */
static char *without_comment(char *text)
{
    char *start = after_spaces(text), *end = start;
    for (char *at = start; *at && !(strchr("#;", *at) && (at == start || at != end));) {
        const bool counts = !is_space(at);
        at = g_utf8_next_char(at);
        if (counts)
            end = at;
    }
    *end = '\0';
    return start;
}

/* Inside a value such a space may be meant, as in a password, so it is not made a plain one. */
static bool check_spaces(const char *value, GError **error)
{
    for (const char *at = value; *at; at = g_utf8_next_char(at))
        if (is_space(at) && !g_ascii_isspace(*at))
            return fail(error, ERR_INVALID,
                        "the value has a no-break or other special space (U+%04X): type a plain "
                        "one, or put the value in quotes to keep it",
                        g_utf8_get_char(at));
    return true;
}

static bool read_group(Reader *reader, char *line, GError **error)
{
    if (!g_str_has_suffix(without_comment(line), "]"))
        return fail(error, ERR_INVALID, "expected [command]");
    line[strlen(line) - 1] = '\0';
    const char *name = without_comment(line + 1);

    reader->group = NULL;
    for (const Usage *const *usage = reader->all; *usage; usage++)
        if (!g_ascii_strcasecmp((*usage)->name, name))
            reader->group = *usage;
    return reader->group || !g_ascii_strcasecmp(name, COMMON_GROUP) ||
           fail(error, ERR_INVALID, "there is no command [%s]", name);
}

static char *read_value(char *text, GError **error)
{
    if (g_unichar_type(g_utf8_get_char(text)) == G_UNICODE_INITIAL_PUNCTUATION) {
        fail(error, ERR_INVALID, "use straight quotes around a value");
        return NULL;
    }
    if (*text != '"' && *text != '\'')
        return check_spaces(without_comment(text), error) ? text : NULL;

    char *close = strchr(text + 1, *text);
    if (!close || *without_comment(close + 1)) {
        fail(error, ERR_INVALID, "a value that opens with a quote must end at the matching one");
        return NULL;
    }
    *close = '\0';
    return text + 1;
}

static bool read_entry(Reader *reader, char *line, GError **error)
{
    const size_t length = strspn(line, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_");
    char *equals = after_spaces(line + length);
    if (length == 0 || *equals != '=')
        return fail(error, ERR_INVALID, "expected name = value");

    g_autofree char *name = g_strdelimit(g_ascii_strdown(line, (gssize)length), "_", '-');
    if (!is_known(reader, name))
        return fail(error, ERR_INVALID, "there is no setting '%s' here", name);

    const char *value = read_value(after_spaces(equals + 1), error);
    return value &&
           (g_hash_table_insert(reader->entries, entry_key(reader->group, name), g_strdup(value)) ||
            fail(error, ERR_INVALID, "'%s' is set twice", name));
}

/* Like strsep, for lines that end in LF, CRLF or CR. */
static char *next_line(char **text)
{
    const bool crlf = g_str_has_prefix(*text + strcspn(*text, "\r\n"), "\r\n");
    char *line = strsep(text, "\r\n");
    if (crlf)
        ++*text;
    return line;
}

static bool read_lines(Reader *reader, char *text, GError **error)
{
    for (int number = 1; text; number++) {
        char *line = after_spaces(next_line(&text));
        if (*line == '\0' || *line == '#' || *line == ';')
            continue;
        if (!(*line == '[' ? read_group(reader, line, error) : read_entry(reader, line, error)))
            return fail_within(error, "line %d", number);
    }
    return true;
}

static GHashTable *new_table(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)secret_free);
}

GHashTable *config_file_read(const char *path, const Usage *usage, const Usage *const *all,
                             GError **error)
{
    g_autoptr(GHashTable) entries = new_table();
    Reader reader = {.all = all, .entries = entries};
    g_autofree char *text = file_read_text(path, MAX_FILE_SIZE, error);
    if (!text)
        return NULL;
    if (!read_lines(&reader, text, error)) {
        fail_within(error, "%s", path);
        return NULL;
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

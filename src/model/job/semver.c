#include "model/job/semver.h"

#include <glib.h>
#include <string.h>

enum { MAX_NUMBERS = 6, MAX_LABEL = 64 };

typedef struct {
    guint64 numbers[MAX_NUMBERS];
    int count;
    char label[MAX_LABEL]; /* of a prerelease */
} Version;

static bool parse(const char *text, Version *version)
{
    *version = (Version){0};
    text += *text == 'v';
    for (;; text++) {
        if (!g_ascii_isdigit(*text) || version->count == MAX_NUMBERS)
            return false;
        version->numbers[version->count++] = g_ascii_strtoull(text, (char **)&text, 10);
        if (*text != '.')
            break;
    }
    text += *text == '-';
    g_strlcpy(version->label, text, MIN(strcspn(text, "+") + 1, sizeof version->label));
    return !strchr(text, ' ');
}

static int compare(const Version *a, const Version *b)
{
    for (int i = 0; i < MAX_NUMBERS; i++)
        if (a->numbers[i] != b->numbers[i])
            return a->numbers[i] < b->numbers[i] ? -1 : 1;
    if (!*a->label || !*b->label)
        return !*a->label - !*b->label;
    return strverscmp(a->label, b->label);
}

static bool is_within(const Version *version, const char *relation, const Version *bound)
{
    const int order = compare(version, bound);
    if (g_str_equal(relation, "~>"))
        return order >= 0 && !memcmp(version->numbers, bound->numbers,
                                     (size_t)(bound->count - 1) * sizeof *bound->numbers);
    if (g_str_equal(relation, "!="))
        return order != 0;
    return order == 0 ? !*relation || strchr(relation, '=') : *relation == (order < 0 ? '<' : '>');
}

/* With no version, only checks the range. */
static bool walk(const Version *version, const char *range, bool semver)
{
    static const char *const relations[] = {"", "=", "!=", "<", "<=", ">", ">=", "~>", NULL};
    g_auto(GStrv) terms = g_strsplit(range, ",", -1);
    for (char **term = terms; *term; term++) {
        const size_t length = strspn(g_strstrip(*term), "=!<>~");
        g_autofree char *relation = g_strndup(*term, length);
        Version bound;
        if (!g_strv_contains(relations, relation) || !parse(g_strchug(*term + length), &bound))
            return false;
        if (version && (!is_within(version, relation, &bound) ||
                        (!semver && *version->label && !*bound.label)))
            return false;
    }
    return *terms != NULL;
}

bool semver_range_is_valid(const char *range)
{
    return walk(NULL, range, true);
}

bool semver_meets(const char *version, const char *range, bool semver)
{
    Version parsed;
    return parse(version, &parsed) && walk(&parsed, range, semver);
}

#include "ingest/json_digest.h"

#include <stdlib.h>
#include <string.h>

/* A member in the canonical text, from its name to its comma. */
typedef struct {
    const char *start;
    size_t size;
} Span;

/* Makes a canonical text, which has no white space, a comma after each value, and sorted members.
 */
typedef struct {
    const char *at;
    char *to;
    GArray *members; /* the Spans of the objects that are open */
} Copier;

static const char *skip_space(const char *at)
{
    while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')
        at++;
    return at;
}

static const char *string_end(const char *quote)
{
    const char *at = quote + 1;
    while (*(at += strcspn(at, "\"\\")) == '\\')
        at += 2;
    return at + 1;
}

static const char *scalar_end(const char *at)
{
    return *at == '"' ? string_end(at) : at + strcspn(at, ",]} \n\r\t");
}

/* Whether the name has only ASCII and no escape, and so can be compared as it is written. */
static bool is_plain(const char *quote)
{
    const char *at = quote + 1;
    while (*at != '"' && *at != '\\' && (guchar)*at < 0x80)
        at++;
    return *at == '"';
}

static int upper(char letter)
{
    return letter >= 'a' && letter <= 'z' ? letter - 'a' + 'A' : letter;
}

/* Of members whose names differ only in letter case the last counts, so those keep their order. */
static int by_name(const void *a, const void *b)
{
    const char *one = ((const Span *)a)->start, *other = ((const Span *)b)->start;
    size_t i = 1;
    while (one[i] != '"' && upper(one[i]) == upper(other[i]))
        i++;
    return one[i] == other[i] ? (one > other) - (one < other) : upper(one[i]) - upper(other[i]);
}

static void sort_members(Span *members, size_t count, char *start, size_t size)
{
    size_t in_order = 1;
    while (in_order < count && by_name(&members[in_order - 1], &members[in_order]) < 0)
        in_order++;
    if (in_order == count)
        return;
    for (size_t i = 0; i < count; i++)
        if (!is_plain(members[i].start))
            return;

    qsort(members, count, sizeof *members, by_name);
    g_autofree char *unsorted = g_memdup2(start, size);
    char *to = start;
    for (size_t i = 0; i < count; i++)
        to = mempcpy(to, unsorted + (members[i].start - start), members[i].size);
}

static void copy_until(Copier *copier, const char *end)
{
    copier->to = mempcpy(copier->to, copier->at, (size_t)(end - copier->at));
    copier->at = skip_space(end);
}

static void copy_value(Copier *copier);

static void copy_container(Copier *copier)
{
    const bool is_object = *copier->at == '{';
    const guint first = copier->members->len;
    copy_until(copier, copier->at + 1);
    char *inside = copier->to;
    while (*copier->at != '}' && *copier->at != ']') {
        const char *start = copier->to;
        if (is_object) {
            copy_until(copier, string_end(copier->at));
            copy_until(copier, copier->at + 1);
        }
        copy_value(copier);
        *copier->to++ = ',';
        copier->at = skip_space(copier->at + (*copier->at == ','));
        if (is_object)
            g_array_append_vals(copier->members, &(Span){start, (size_t)(copier->to - start)}, 1);
    }
    if (copier->members->len > first) {
        sort_members(&g_array_index(copier->members, Span, first), copier->members->len - first,
                     inside, (size_t)(copier->to - inside));
        g_array_set_size(copier->members, first);
    }
    copy_until(copier, copier->at + 1);
}

static void copy_value(Copier *copier)
{
    if (*copier->at == '{' || *copier->at == '[')
        copy_container(copier);
    else
        copy_until(copier, scalar_end(copier->at));
}

static Digest digest_value(const char *start, const char **end)
{
    /* A container gains one comma, and has two brackets. */
    g_autofree char *canonical = g_malloc(strlen(start) / 2 * 3 + 2);
    g_autoptr(GArray) members = g_array_sized_new(FALSE, FALSE, sizeof(Span), 128);
    Copier copier = {start, canonical, members};
    copy_value(&copier);
    *end = copier.at;
    return digest_of(canonical, (size_t)(copier.to - canonical));
}

Digest json_digest(const char *json)
{
    return digest_value(skip_space(json), &json);
}

static const char *value_end(const char *at)
{
    if (*at != '{' && *at != '[')
        return scalar_end(at);
    for (size_t depth = 0;; at += strcspn(at, "\"{}[]")) {
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        at = *at == '"' ? string_end(at) : at + 1;
        if (!depth)
            return at;
    }
}

bool json_digest_member(const char *object, const char *name, JsonMember *member)
{
    const size_t length = strlen(name);
    *member = (JsonMember){0};
    const char *at = skip_space(object);
    if (*at != '{')
        return false;
    for (at = skip_space(at + 1); *at == '"'; at = skip_space(at + (*at == ','))) {
        const char *name_end = string_end(at), *value = skip_space(skip_space(name_end) + 1);
        const bool is_alike =
            (size_t)(name_end - at) == length + 2 && !g_ascii_strncasecmp(at + 1, name, length);
        if (!is_plain(at) || (is_alike && (member->start || strncmp(at + 1, name, length) != 0)))
            return false;
        if (is_alike) {
            member->start = value;
            member->digest = digest_value(value, &member->end);
        }
        at = is_alike ? member->end : skip_space(value_end(value));
    }
    return member->start != NULL;
}

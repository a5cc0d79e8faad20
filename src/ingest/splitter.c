#include "ingest/splitter.h"

#include "base/json/text.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define TOO_LONG "the record is over the limit of " G_STRINGIFY(SPLITTER_MAX_RECORD_MIB) " MiB"
#define CUT_OFF "is it cut off?"

enum { MAX_RECORD = SPLITTER_MAX_RECORD_MIB << 20, MAX_TREE = SPLITTER_MAX_TREE_MIB << 20 };
enum { MAX_STRAY = 60 };

typedef enum {
    AT_TOP,
    AT_ARRAY_START,
    AFTER_ITEM,
    AFTER_COMMA,
    IN_RECORD,
    IN_STRAY_TEXT, /* a byte order mark, or else the start of an error */
} State;

typedef struct {
    size_t line, column; /* from 1; columns count characters */
} Place;

struct Splitter {
    RecordHandler handler; /* NULL if it has the other */
    RecordTextHandler text_handler;
    SkipReporter reporter; /* NULL if a bad record is an error */
    void *data;

    State state;
    size_t open_arrays;
    size_t records; /* finished */
    GString *held;  /* the record or the stray text so far */
    Place place;    /* of `held`, or of the next byte when nothing is held */

    /* Within a record. Only its end is looked for; js_check judges the rest. */
    size_t depth;
    bool in_string, escaped;
    bool is_skipped; /* too long to hold */
    bool is_event;   /* of a line that is being cut further */
};

Splitter *splitter_new(RecordHandler handler, void *data)
{
    Splitter *splitter = g_new(Splitter, 1);
    *splitter =
        (Splitter){.handler = handler, .data = data, .held = g_string_new(NULL), .place = {1, 1}};
    return splitter;
}

Splitter *splitter_new_for_text(RecordTextHandler handler, void *data)
{
    Splitter *splitter = splitter_new(NULL, data);
    splitter->text_handler = handler;
    return splitter;
}

void splitter_skip_bad_records(Splitter *splitter, SkipReporter reporter)
{
    splitter->reporter = reporter;
}

void splitter_free(Splitter *splitter)
{
    g_string_free(splitter->held, TRUE);
    g_free(splitter);
}

static Place place_after(Place place, const char *bytes, size_t size)
{
    const char *end = bytes + size;
    for (const char *newline; (newline = memchr(bytes, '\n', (size_t)(end - bytes)));) {
        place = (Place){place.line + 1, 1};
        bytes = newline + 1;
    }
    for (; bytes < end; bytes++)
        place.column += (*bytes & 0xc0) != 0x80;
    return place;
}

/* Puts the place of a held byte before an error that is already set. */
static bool fail_at(const Splitter *splitter, size_t offset, GError **error)
{
    const Place place = place_after(splitter->place, splitter->held->str, offset);
    return fail_within(error, "line %zu, column %zu (record %zu)", place.line, place.column,
                       splitter->records + 1);
}

static void end_value(Splitter *splitter)
{
    splitter->state = splitter->open_arrays ? AFTER_ITEM : AT_TOP;
}

/* Takes the error of a record, and tells whether to go on. */
static bool skip_or_fail(const Splitter *splitter, size_t offset, GError *fault, GError **error)
{
    if (!splitter->reporter) {
        g_propagate_error(error, fault);
        return fail_at(splitter, offset, error);
    }
    splitter->reporter(fault->message, splitter->data);
    g_error_free(fault);
    return true;
}

/* The offset of the '[' of a well-formed line of the event stream, or 0 for another record. */
static size_t find_events(const GString *text)
{
    g_autoptr(GRegex) opening = g_regex_new(
        "^{\\s*(\"Index\"\\s*:\\s*\\d+\\s*,\\s*)?\"Events\"\\s*:\\s*\\[", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    int end = 0;
    if (!g_regex_match(opening, text->str, 0, &match) ||
        !g_match_info_fetch_pos(match, 0, NULL, &end))
        return 0;
    g_autoptr(GString) checked = g_string_new(NULL);
    return js_check(text->str, text->len, checked, NULL, NULL) ? (size_t)end - 1 : 0;
}

static bool step(Splitter *splitter, const char **at, const char *end, GError **error);

static bool deliver_events(const Splitter *splitter, size_t offset, GError **error)
{
    const char *at = splitter->held->str + offset, *end = splitter->held->str + splitter->held->len;
    g_autoptr(Splitter) events = splitter_new(splitter->handler, splitter->data);
    events->text_handler = splitter->text_handler;
    events->reporter = splitter->reporter;
    events->is_event = true;
    events->records = splitter->records;
    events->place = place_after(splitter->place, splitter->held->str, offset);
    do {
        if (!step(events, &at, end, error))
            return false;
    } while (events->open_arrays && at < end);
    return true;
}

static bool handle(const Splitter *splitter, const char *text, GError **error)
{
    if (splitter->text_handler)
        return splitter->text_handler(text, splitter->data, error);
    g_autoptr(Json) record = js_parse(text);
    return splitter->handler(record, splitter->data, error);
}

static bool hand_over(const Splitter *splitter, GError **error)
{
    const GString *held = splitter->held;
    size_t offset = 0;
    GError *fault = NULL;
    g_autoptr(GString) checked = g_string_sized_new(held->len);
    const bool is_json = js_check_within(held->str, held->len, MAX_TREE, checked, &offset, &fault);
    if (is_json && handle(splitter, checked->str, &fault))
        return true;
    if (is_json && error_status(fault) != ERR_INVALID) {
        g_propagate_error(error, fault);
        return false;
    }
    const bool is_malformed = !is_json && error_status(fault) != ERR_TOO_LARGE;
    const size_t events = is_json || is_malformed || splitter->is_event ? 0 : find_events(held);
    if (!events)
        return skip_or_fail(splitter, is_malformed ? offset : 0, fault, error);
    g_error_free(fault);
    return deliver_events(splitter, events, error);
}

static void forget_held(Splitter *splitter)
{
    splitter->place = place_after(splitter->place, splitter->held->str, splitter->held->len);
    g_string_truncate(splitter->held, 0);
}

static bool deliver(Splitter *splitter, GError **error)
{
    if (!splitter->is_skipped && !hand_over(splitter, error))
        return false;
    forget_held(splitter);
    splitter->records += !splitter->is_event;
    splitter->is_skipped = splitter->in_string = false;
    splitter->depth = 0;
    end_value(splitter);
    return true;
}

/* A record that never closes may have lost a bracket long ago, which is then the cause to name. */
static bool fail_unclosed(const Splitter *splitter, GError **error)
{
    g_autoptr(GString) checked = g_string_new(NULL);
    g_autoptr(GError) syntax = NULL;
    size_t fault = 0;
    /* A cut inside a word such as `false`, or inside a character, shows a few bytes early. */
    if (!js_check(splitter->held->str, splitter->held->len, checked, &fault, &syntax) &&
        fault + strlen("false") <= splitter->held->len) {
        g_propagate_error(error, g_steal_pointer(&syntax));
        return fail_at(splitter, fault, error);
    }
    if (splitter->held->len > MAX_RECORD)
        fail(error, ERR_TOO_LARGE, TOO_LONG);
    else
        fail(error, ERR_INVALID, "the input ends inside this record; " CUT_OFF);
    return fail_at(splitter, 0, error);
}

/* True at the record's last byte, or at one that cannot be in any record. */
static bool ends_record(Splitter *splitter, char byte)
{
    if (splitter->escaped) {
        splitter->escaped = false;
    } else if (byte == '"') {
        splitter->in_string = !splitter->in_string;
    } else if (splitter->in_string) {
        splitter->escaped = byte == '\\';
        return byte == '\n';
    } else if (byte == '{' || byte == '[') {
        splitter->depth++;
    } else if (byte == '}' || byte == ']') {
        return --splitter->depth == 0;
    }
    return false;
}

static bool read_record(Splitter *splitter, const char **at, const char *end, GError **error)
{
    const char *start = *at, *next = *at;
    bool ended = false;
    while (next < end && !ended)
        ended = ends_record(splitter, *next++);
    *at = next;

    if (g_string_append_len(splitter->held, start, next - start)->len > MAX_RECORD) {
        if (!splitter->reporter)
            return fail_unclosed(splitter, error);
        splitter->reporter(TOO_LONG, splitter->data);
        splitter->is_skipped = true;
    }
    if (splitter->is_skipped)
        forget_held(splitter);
    return !ended || deliver(splitter, error);
}

/* Quotes only the first words: enough to know a saved error message by, but never a token. */
static bool fail_stray(const Splitter *splitter, GError **error)
{
    const char *text = splitter->held->str;
    const size_t length = strspn(text, G_CSET_a_2_z G_CSET_A_2_Z " ()");
    g_autofree char *words = g_strchomp(g_strndup(text, length));

    if (strchr(words, ' ') && !splitter->open_arrays)
        fail(error, ERR_INVALID,
             "expected JSON, found the text \"%s%s\"; was a message saved in its place?", words,
             text[length] ? "..." : "");
    else if (g_ascii_isprint(*text))
        fail(error, ERR_INVALID, "expected a JSON object or array, found '%s'",
             g_str_equal(words, "null") ? words : (char[]){*text, '\0'});
    else
        fail(error, ERR_INVALID,
             "expected JSON in UTF-8, found the byte 0x%02x; is it UTF-16, or compressed?",
             (guchar)*text);
    return fail_at(splitter, 0, error);
}

static bool read_stray(Splitter *splitter, char byte, GError **error)
{
    if (byte == '\n' || byte == '\r' || splitter->held->len == MAX_STRAY)
        return fail_stray(splitter, error);

    /* Files that were joined each bring their own mark. */
    g_string_append_c(splitter->held, byte);
    if (!splitter->open_arrays && g_str_equal(splitter->held->str, BYTE_ORDER_MARK)) {
        g_string_truncate(splitter->held, 0);
        splitter->state = AT_TOP;
    }
    return true;
}

/* Takes the byte, or leaves it to the state that it starts. */
static bool read_between(Splitter *splitter, const char **at, GError **error)
{
    const char byte = **at;
    const State state = splitter->state;
    if (byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t') {
        /* Nothing changes but the place. */
    } else if (byte == ']' && (state == AT_ARRAY_START || state == AFTER_ITEM)) {
        splitter->open_arrays--;
        end_value(splitter);
    } else if (state == AFTER_ITEM) {
        if (byte != ',') {
            fail(error, ERR_INVALID, "expected ',' or ']' after an array's item");
            return fail_at(splitter, 0, error);
        }
        splitter->state = AFTER_COMMA;
    } else if (byte == '[') {
        splitter->open_arrays++;
        splitter->state = AT_ARRAY_START;
    } else {
        splitter->state = byte == '{' ? IN_RECORD : IN_STRAY_TEXT;
        return true;
    }
    splitter->place = place_after(splitter->place, (*at)++, 1);
    return true;
}

static bool step(Splitter *splitter, const char **at, const char *end, GError **error)
{
    if (splitter->state == IN_RECORD)
        return read_record(splitter, at, end, error);
    if (splitter->state == IN_STRAY_TEXT)
        return read_stray(splitter, *(*at)++, error);
    return read_between(splitter, at, error);
}

bool splitter_feed(Splitter *splitter, const char *bytes, size_t size, GError **error)
{
    for (const char *end = bytes + size; bytes < end;)
        if (!step(splitter, &bytes, end, error))
            return false;
    return true;
}

bool splitter_finish(Splitter *splitter, GError **error)
{
    if (splitter->state == AT_TOP)
        return true;
    if (splitter->state == IN_RECORD)
        return fail_unclosed(splitter, error);
    if (splitter->state == IN_STRAY_TEXT)
        return fail_stray(splitter, error);
    fail(error, ERR_INVALID, "the input ends before the array's ']'; " CUT_OFF);
    return fail_at(splitter, 0, error);
}

#include "base/clock.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#define DIGITS "0123456789"

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

int64_t clock_now(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t clock_steady(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

/* Appends part/unit as ".25", or nothing for zero. The unit is a power of ten. */
static void append_fraction(GString *out, uint64_t part, uint64_t unit)
{
    if (part)
        g_string_append_c(out, '.');
    for (unit /= 10; part; part %= unit, unit = MAX(unit / 10, 1))
        g_string_append_c(out, (char)('0' + part / unit));
}

/* The share of `unit` that the decimals at *text stand for. Moves past them. */
static int64_t read_fraction(const char **text, int64_t unit)
{
    const size_t count = strspn(*text, DIGITS);
    int64_t share = 0;
    for (size_t i = count; i-- > 0;)
        share = (share + ((*text)[i] - '0') * unit) / 10;
    *text += count;
    return share;
}

char *clock_format(int64_t time)
{
    const time_t seconds = time / SECOND - (time % SECOND < 0);
    struct tm parts;
    char whole[32];
    (void)strftime(whole, sizeof whole, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));

    GString *out = g_string_new(whole);
    append_fraction(out, (uint64_t)((time % SECOND + SECOND) % SECOND), SECOND);
    return g_string_free(g_string_append_c(out, 'Z'), FALSE);
}

/* Whether the text starts like the pattern, in which 0 stands for any digit. */
static bool starts_like(const char *text, const char *pattern)
{
    for (; *pattern; text++, pattern++)
        if (*pattern == '0' ? !g_ascii_isdigit(*text) : *text != *pattern)
            return false;
    return true;
}

bool clock_parse(const char *text, int64_t *time)
{
    static const char whole[] = "0000-00-00T00:00:00";
    if (!starts_like(text, whole))
        return false;

    const char *zone = text + strlen(whole);
    int64_t fraction = 0;
    if (starts_like(zone, ".0")) {
        zone++;
        fraction = read_fraction(&zone, SECOND);
    }
    const bool offset = (starts_like(zone, "+00:00") || starts_like(zone, "-00:00")) && !zone[6];
    if (!offset && !g_str_equal(zone, "Z"))
        return false;

    g_autofree char *seconds_only = g_strdup_printf("%.*s%s", (int)strlen(whole), text, zone);
    g_autoptr(GDateTime) parsed = g_date_time_new_from_iso8601(seconds_only, NULL);
    if (!parsed)
        return false;

    const int64_t seconds = g_date_time_to_unix(parsed);
    if (__builtin_mul_overflow(seconds, SECOND, time) ||
        __builtin_add_overflow(*time, fraction, time))
        *time = seconds < 0 ? INT64_MIN : INT64_MAX;
    return true;
}

char *duration_format(int64_t duration)
{
    GString *out = g_string_new(duration < 0 ? "-" : "");
    uint64_t left = duration < 0 ? -(uint64_t)duration : (uint64_t)duration;
    uint64_t unit = SECOND;
    const char *suffix = "s";

    if (left >= MINUTE) {
        if (left >= HOUR)
            g_string_append_printf(out, "%" PRIu64 "h", left / HOUR);
        g_string_append_printf(out, "%" PRIu64 "m", left % HOUR / MINUTE);
        left %= MINUTE;
    } else if (left > 0 && left < SECOND) {
        unit = left >= MILLISECOND ? MILLISECOND : left >= MICROSECOND ? MICROSECOND : 1;
        suffix = left >= MILLISECOND ? "ms" : left >= MICROSECOND ? "µs" : "ns";
    }
    g_string_append_printf(out, "%" PRIu64, left / unit);
    append_fraction(out, left % unit, unit);
    return g_string_free(g_string_append(out, suffix), FALSE);
}

/* The unit named at *text, or 0. Moves past it. */
static int64_t read_unit(const char **text)
{
    static const struct {
        const char *name;
        int64_t size;
    } units[] = {{"ns", 1},           {"us", MICROSECOND}, {"µs", MICROSECOND}, {"μs", MICROSECOND},
                 {"ms", MILLISECOND}, {"s", SECOND},       {"m", MINUTE},       {"h", HOUR}};

    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        if (g_str_has_prefix(*text, units[i].name)) {
            *text += strlen(units[i].name);
            return units[i].size;
        }
    }
    return 0;
}

/* Adds one "1.5s" to the total. */
static bool add_term(const char **text, int64_t *total)
{
    const char *whole = *text;
    const size_t digits = strspn(whole, DIGITS);
    const char *decimals = whole + digits + (whole[digits] == '.');
    *text = decimals + strspn(decimals, DIGITS);
    if (digits == 0 && *text == decimals)
        return false;

    const int64_t unit = read_unit(text);
    const uint64_t count = digits ? g_ascii_strtoull(whole, NULL, 10) : 0;
    int64_t term = 0;
    return unit && !__builtin_mul_overflow(count, unit, &term) &&
           !__builtin_add_overflow(term, read_fraction(&decimals, unit), &term) &&
           !__builtin_add_overflow(*total, term, total);
}

bool duration_parse(const char *text, int64_t *duration)
{
    const bool negative = *text == '-';
    text += negative || *text == '+';
    *duration = 0;
    if (g_str_equal(text, "0"))
        return true;

    do {
        if (!add_term(&text, duration))
            return false;
    } while (*text);
    *duration = negative ? -*duration : *duration;
    return true;
}

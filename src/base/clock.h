/* Times and durations, as nanoseconds and in the forms that Nomad writes them. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)

/* Since the Unix epoch. */
int64_t clock_now(void);

/* Since some fixed moment; never goes back. For deadlines. */
int64_t clock_steady(void);

/* RFC 3339 in UTC, with as many decimals as it takes. */
char *clock_format(int64_t time);

/* RFC 3339 with any offset. A time beyond what 64 bits hold, such as year 1, saturates. */
bool clock_parse(const char *text, int64_t *time);

/* "0s", "1.168825711s", "10m0s". */
char *duration_format(int64_t duration);

/* A signed sequence of numbers with units (ns, us, ms, s, m, h), or "0". */
bool duration_parse(const char *text, int64_t *duration);

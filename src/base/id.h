/* Ids as Nomad makes them: 128 random bits, written like a UUID. */
#pragma once
#include "base/error.h"

enum { ID_LENGTH = 36 };

/* Always in lower case, so that ids compare and sort as text. */
typedef struct {
    char text[ID_LENGTH + 1];
} Id;

extern const Id ID_LOWEST, ID_HIGHEST;

Id id_random(void);

/* A whole id, in either case. */
G_GNUC_WARN_UNUSED_RESULT bool id_parse(const char *text, Id *id, GError **error);

/* The first and last id that start with a prefix. Hyphens in it count for nothing. */
G_GNUC_WARN_UNUSED_RESULT
bool id_prefix_range(const char *prefix, Id *first, Id *last, GError **error);

/* The id nearest to any text, in byte order: the first at or after it, or with `backwards` the
 * last at or before it. False if there is none. */
bool id_nearest(const char *text, bool backwards, Id *id);

/* Taking a request's URI apart. What comes out is UTF-8 without NUL, or there is an error. */
#pragma once
#include "base/error.h"

G_GNUC_WARN_UNUSED_RESULT char *uri_path(const char *uri, GError **error);

/* Names and values in turn, ending with NULL. A bare name has the value "". */
G_GNUC_WARN_UNUSED_RESULT char **uri_query(const char *uri, GError **error);

/* The URI without doubled slashes in its path; NULL if it has none. */
char *uri_without_doubled_slashes(const char *uri);

/* Matches a path with a pattern that has at most one blank: {name} for one segment, or {name...}
 * for any number of them. What fills the blank goes to `subject`, if that is given. */
bool uri_match(const char *path, const char *pattern, char **subject);

bool uri_is_loopback(const char *host);

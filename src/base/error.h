/* The one error domain. Its codes are HTTP statuses, so an error is its own reply. */
#pragma once
#include <glib.h>
#include <stdbool.h>

typedef enum {
    ERR_INVALID = 400,
    ERR_DENIED = 403,
    ERR_NOT_FOUND = 404,
    ERR_METHOD = 405,
    ERR_CONFLICT = 409,
    ERR_TOO_LARGE = 413,
    ERR_URI_TOO_LONG = 414,
    ERR_TOO_MANY = 429,
    ERR_INTERNAL = 500,
    ERR_UNAVAILABLE = 503,
} ErrorCode;

#define ALLOCD_ERROR (error_domain())
GQuark error_domain(void);

/* Each of these sets `error` and returns false, for `return fail(...)`. */
bool fail(GError **error, ErrorCode code, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* ERR_INTERNAL, with ": " and the text of errno added. */
bool fail_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Puts the text and ": " before an error that is already set. */
bool fail_within(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The HTTP status of any error; 500 for one of a library's domain. */
int error_status(const GError *error);

/* Everything that is wrong with a record, reported at once and laid out as Nomad does it. */
#pragma once
#include "base/error.h"

/* `g_auto(ValidationErrors) faults = {0};` */
typedef struct {
    GString *lines;
    int count;
} ValidationErrors;

void validation_errors_clear(ValidationErrors *faults);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ValidationErrors, validation_errors_clear)

/* Past the first hundred they are only counted. */
void validation_errors_add(ValidationErrors *faults, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* True if there are none. Otherwise ERR_INVALID, which lists them under the heading. */
G_GNUC_WARN_UNUSED_RESULT
bool validation_errors_none(const ValidationErrors *faults, const char *heading, GError **error);

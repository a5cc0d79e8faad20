#include "model/schema/validation_errors.h"

enum { MOST_LISTED = 100 };

void validation_errors_clear(ValidationErrors *faults)
{
    if (faults->lines)
        g_string_free(faults->lines, TRUE);
}

void validation_errors_add(ValidationErrors *faults, const char *format, ...)
{
    if (!faults->count++)
        faults->lines = g_string_new(NULL);
    if (faults->count == MOST_LISTED + 1)
        g_string_append_printf(faults->lines, "\t* only the first %d are listed\n", MOST_LISTED);
    if (faults->count > MOST_LISTED)
        return;

    va_list args;
    va_start(args, format);
    g_string_append_vprintf(g_string_append(faults->lines, "\t* "), format, args);
    va_end(args);
    g_string_append_c(faults->lines, '\n');
}

bool validation_errors_none(const ValidationErrors *faults, const char *heading, GError **error)
{
    return !faults->count || fail(error, ERR_INVALID, "%s: %d error%s occurred:\n%s\n", heading,
                                  faults->count, faults->count > 1 ? "s" : "", faults->lines->str);
}

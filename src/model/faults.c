#include "model/faults.h"

void faults_clear(Faults *faults)
{
    if (faults->lines)
        g_string_free(faults->lines, TRUE);
}

void faults_add(Faults *faults, const char *format, ...)
{
    if (!faults->count++)
        faults->lines = g_string_new(NULL);

    va_list args;
    va_start(args, format);
    g_string_append_vprintf(g_string_append(faults->lines, "\t* "), format, args);
    va_end(args);
    g_string_append_c(faults->lines, '\n');
}

bool faults_none(const Faults *faults, const char *heading, GError **error)
{
    return !faults->count || fail(error, ERR_INVALID, "%s: %d error%s occurred:\n%s\n", heading,
                                  faults->count, faults->count > 1 ? "s" : "", faults->lines->str);
}

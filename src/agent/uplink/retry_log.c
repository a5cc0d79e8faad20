#include "agent/uplink/retry_log.h"

#include "base/log.h"

/* Digits are left out, since libcurl's messages say how long each attempt took. */
static guint hash_cause(const GError *error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (const char *c = error->message; *c; c++)
        if (!g_ascii_isdigit(*c))
            g_string_append_c(text, *c);
    return g_string_hash(text) + (guint)error_status(error);
}

bool trouble_note(Trouble *trouble, const GError *error)
{
    const guint cause = hash_cause(error);
    trouble->failures++;
    for (size_t i = 0; i < MIN(trouble->cause_count, G_N_ELEMENTS(trouble->causes)); i++)
        if (trouble->causes[i] == cause)
            return false;
    trouble->causes[trouble->cause_count++ % G_N_ELEMENTS(trouble->causes)] = cause;
    log_warn(trouble->failure, "alloc", trouble->alloc_id, "cause", error->message);
    return true;
}

void trouble_end(Trouble *trouble)
{
    if (trouble->failures)
        log_info(trouble->recovery, "alloc", trouble->alloc_id);
    trouble->failures = 0;
    trouble->cause_count = 0;
}

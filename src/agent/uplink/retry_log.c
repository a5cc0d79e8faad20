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

bool retry_log_failure(RetryLog *retries, const GError *error)
{
    const guint cause = hash_cause(error);
    retries->failures++;
    for (size_t i = 0; i < MIN(retries->cause_count, G_N_ELEMENTS(retries->causes)); i++)
        if (retries->causes[i] == cause)
            return false;
    retries->causes[retries->cause_count++ % G_N_ELEMENTS(retries->causes)] = cause;
    log_warn(retries->failure, "alloc", retries->alloc_id, "cause", error->message);
    return true;
}

void retry_log_success(RetryLog *retries)
{
    if (retries->failures)
        log_info(retries->recovery, "alloc", retries->alloc_id);
    retries->failures = 0;
    retries->cause_count = 0;
}

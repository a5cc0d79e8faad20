/* Logging a call that is tried until it works: each cause of failure once, and then the recovery.
 * One thread at a time. */
#pragma once
#include "base/error.h"

typedef struct {
    const char *failure, *recovery; /* the messages */
    const char *alloc_id;           /* may be NULL */
    int failures;                   /* in a row */

    guint causes[8]; /* hashes of those that are logged */
    size_t cause_count;
} RetryLog;

/* Counts a failure, and logs it if its cause is new. True if it is. */
bool retry_log_failure(RetryLog *retries, const GError *error);

void retry_log_success(RetryLog *retries);

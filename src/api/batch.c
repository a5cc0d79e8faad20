#include "api/batch.h"

static void fail_all(Call *const *calls, size_t count, const GError *failure)
{
    for (size_t i = 0; i < count; i++)
        if (!calls[i]->error)
            calls[i]->error = g_error_copy(failure);
}

/* A statement that is refused has done nothing, so its calls are run again one by one, and only the
 * one at fault fails. If the database is unavailable, all fail and none is run again: a write may
 * have been made. */
void batch_serve(BatchHandler handler, Call *const *calls, size_t count)
{
    bool singly = false;
    for (size_t done = 0; done < count;) {
        g_autoptr(GError) failure = NULL;
        const size_t offered = singly ? 1 : count - done;
        const size_t taken = handler(calls + done, offered, &failure);
        if (taken) {
            done += taken;
        } else if (error_status(failure) == ERR_UNAVAILABLE) {
            fail_all(calls + done, count - done, failure);
            return;
        } else if (offered == 1) {
            fail_all(calls + done++, 1, failure);
        } else {
            for (size_t i = done; i < count; i++)
                g_clear_error(&calls[i]->error);
            singly = true;
        }
    }
}

char *batch_subjects(Call *const *calls, size_t count)
{
    const char *subjects[MOST_IN_BATCH + 1] = {0};
    for (size_t i = 0; i < count; i++)
        subjects[i] = calls[i]->subject;
    return db_format_array(subjects);
}

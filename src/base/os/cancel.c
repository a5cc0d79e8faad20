#include "base/os/cancel.h"

#include "base/clock.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct Cancel {
    int descriptor;
};

Cancel *cancel_new(void)
{
    Cancel *cancel = g_new(Cancel, 1);
    if ((cancel->descriptor = eventfd(0, EFD_CLOEXEC)) < 0)
        g_error("out of descriptors");
    return cancel;
}

void cancel_free(Cancel *cancel)
{
    close(cancel->descriptor);
    g_free(cancel);
}

void cancel_raise(Cancel *cancel)
{
    eventfd_write(cancel->descriptor, 1);
}

bool cancel_pause(const Cancel *cancel, int64_t duration)
{
    struct pollfd raised = {cancel->descriptor, POLLIN};
    const int64_t deadline = clock_steady() + duration;
    do {
        const int64_t left = MAX(deadline - clock_steady(), 0);
        if (ppoll(&raised, 1, &(struct timespec){left / SECOND, left % SECOND}, NULL) > 0)
            return false;
    } while (clock_steady() < deadline);
    return true;
}

bool cancel_is_raised(const Cancel *cancel)
{
    return !cancel_pause(cancel, 0);
}

int cancel_descriptor(const Cancel *cancel)
{
    return cancel->descriptor;
}

int64_t backoff_after(int failures, int64_t most)
{
    const int64_t pause = MIN(100 * MILLISECOND << CLAMP(failures - 1, 0, 20), most);
    return pause - (int64_t)(g_random_double() * (double)pause / 4);
}

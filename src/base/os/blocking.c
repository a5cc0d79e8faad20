#include "base/os/blocking.h"

#include <glib.h>

static _Thread_local bool is_blocking_forbidden;

void blocking_set_forbidden(bool is_forbidden)
{
    is_blocking_forbidden = is_forbidden;
}

void blocking_assert_allowed(void)
{
    g_assert(!is_blocking_forbidden);
}

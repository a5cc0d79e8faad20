#include "app/rights.h"

Rights *rights_ref(Rights *rights)
{
    return g_atomic_rc_box_acquire(rights);
}

void rights_unref(Rights *rights)
{
    g_atomic_rc_box_release_full(rights, rights->clear);
}

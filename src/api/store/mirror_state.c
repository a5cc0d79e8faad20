#include "api/store/mirror_state.h"

#include "base/clock.h"

#include <stdatomic.h>

struct MirrorState {
    GMutex lock; /* for the address; the loop reads the rest without it */
    char *address;
    _Atomic int64_t contact_at; /* by clock_steady */
    atomic_bool is_mirror;
};

MirrorState *mirror_state_new(void)
{
    MirrorState *mirror = g_new0(MirrorState, 1);
    g_mutex_init(&mirror->lock);
    return mirror;
}

void mirror_state_free(MirrorState *mirror)
{
    g_mutex_clear(&mirror->lock);
    g_free(mirror->address);
    g_free(mirror);
}

bool mirror_state_refresh(MirrorState *mirror, Db *db, GError **error)
{
    g_autoptr(Rows) row = db_call(db, "api.mirror_state", DB_NO_ARGS, error);
    if (!row)
        return false;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mirror->lock);
    g_free(mirror->address);
    mirror->address = g_strdup(rows_text(row, 0, "address"));
    mirror->contact_at = clock_steady() - rows_int(row, 0, "lag");
    mirror->is_mirror = mirror->address != NULL;
    return true;
}

bool mirror_state_is_mirror(const MirrorState *mirror)
{
    return mirror->is_mirror;
}

int64_t mirror_state_lag(const MirrorState *mirror)
{
    return mirror->is_mirror ? MAX(clock_steady() - mirror->contact_at, 0) : 0;
}

char *mirror_state_address(MirrorState *mirror)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mirror->lock);
    return g_strdup(mirror->address ? mirror->address : "");
}

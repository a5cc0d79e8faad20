/* Whether this database mirrors a Nomad cluster, and which, as a worker last read it from
 * api.mirror_state (sql/core/origin.sql). Safe on any thread; only refreshing blocks. */
#pragma once
#include "db/db.h"

typedef struct MirrorState MirrorState;

/* Not a mirror, until it is refreshed. */
MirrorState *mirror_state_new(void);
void mirror_state_free(MirrorState *mirror);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MirrorState, mirror_state_free)

G_GNUC_WARN_UNUSED_RESULT bool mirror_state_refresh(MirrorState *mirror, Db *db, GError **error);

bool mirror_state_is_mirror(const MirrorState *mirror);

/* Nanoseconds since the copy was known to be up to date; 0 unless this is a mirror. */
int64_t mirror_state_lag(const MirrorState *mirror);

/* Nomad's address; empty unless this is a mirror. The caller frees it. */
char *mirror_state_address(MirrorState *mirror);

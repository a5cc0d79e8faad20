/* The settings by which one worker could destroy what all share. Each worker claims its own value
 * in the database, and all go by the longest that is claimed. Safe on any thread. */
#pragma once
#include "api/options.h"
#include "db/db.h"

typedef enum {
    SHARED_HISTORY_RETENTION,
    SHARED_COLLECT_AFTER,
    SHARED_HEARTBEAT_TTL,
    SHARED_COUNT
} SharedSetting;

/* Renews this worker's claims, and learns the values in force. */
G_GNUC_WARN_UNUSED_RESULT
bool shared_settings_renew(const ApiOptions *options, Db *db, GError **error);

/* For a new connection: renews them unless this worker has done so before. */
G_GNUC_WARN_UNUSED_RESULT
bool shared_settings_join(const ApiOptions *options, Db *db, GError **error);

/* The value in force at the last renewal, in nanoseconds. */
int64_t shared_setting(SharedSetting setting);

/* The periodic work that every worker shares in, and its check of each new connection. */
#pragma once
#include "app/periodic_work.h"

/* Each is given an ApiOptions. Ends with a zeroed entry. */
extern const PeriodicWork maintenance_work[];

/* A DbCheck, for an ApiOptions. Reads what a worker must know before it answers: the shared
 * settings, whether this is a mirror, and that its shared key is the database's. */
bool maintenance_check(const void *data, Db *db, GError **error);

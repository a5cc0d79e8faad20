/* Following which nodes are in contact: see sql/nodes/heartbeats.sql and sql/nodes/settling.sql. */
#pragma once
#include "db/db.h"

/* Periodic work: marks the nodes that have fallen silent or have returned. It waits for the counter
 * only briefly, so it may run among the heartbeats. */
bool node_contact_search(const void *options, Db *db, int64_t *pause, GError **error);

/* Periodic work: loses those nodes' allocations or gives them back, a few steps at a time. */
bool node_contact_settle(const void *options, Db *db, int64_t *pause, GError **error);

/* Begins the return of these nodes, given as an array for the database, if that can be done at
 * once. Otherwise the next search does. */
void node_contact_welcome(Db *db, const char *nodes);

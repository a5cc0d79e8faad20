/* Writing Nomad's records into the copy, in steps. A record that cannot be stored is logged and
 * left out, so that it stops no other. These block. */
#pragma once
#include "ingest/mirror/copy.h"

typedef struct Store Store;

/* Unless the records `are_present` in Nomad now, none replaces a newer one. */
Store *store_new(Copy *copy, TableId id, bool are_present);
void store_free(Store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_free)

/* Takes an allocation or a service, or an event of one, and changes it. A second state of one
 * allocation is stored after the first. */
G_GNUC_WARN_UNUSED_RESULT bool store_merge(Store *store, Json *record, GError **error);

/* Takes a record of any other table. Jobs and nodes have a stub, and may come without the document:
 * if the stored one does not fit, the record is noted in `touched`. */
G_GNUC_WARN_UNUSED_RESULT bool store_put(Store *store, Json *stub, Json *document, GError **error);

G_GNUC_WARN_UNUSED_RESULT bool store_drop(Store *store, const char *key, GError **error);

/* Writes what is still in hand. */
G_GNUC_WARN_UNUSED_RESULT bool store_finish(Store *store, GError **error);

/* Removes the credentials that Nomad may have left in a record of that table. */
void store_drop_secrets(TableId id, Json *record);

/* Whether a job has all that a stored version of it needs. */
bool store_can_keep_job(const Json *job);

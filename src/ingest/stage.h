/* Batches of checked records on their way to the staging tables, within the caller's transaction.
 */
#pragma once
#include "db/db.h"
#include "ingest/record_source.h"

typedef struct Stage Stage;

/* Another thread sends the batches: use `db` again only after stage_flush or stage_free. */
Stage *stage_new(Db *db);
void stage_free(Stage *stage);

/* These send the batch when it is full. stage_alloc takes the job out of the allocation. */
G_GNUC_WARN_UNUSED_RESULT bool stage_alloc(Stage *stage, Json *alloc, RecordSource source,
                                           GError **error);
G_GNUC_WARN_UNUSED_RESULT
bool stage_service(Stage *stage, Json *service, bool withdrawn, GError **error);

G_GNUC_WARN_UNUSED_RESULT bool stage_flush(Stage *stage, GError **error);

/* Listing one of Nomad's tables, on a thread of its own, so that events go on being stored. A list
 * is read whole and not in pages: it then is one moment's, and older releases skip or repeat pages.
 */
#pragma once
#include "ingest/mirror/copy.h"

#include <stdatomic.h>

typedef struct {
    int64_t modify_index;
    int64_t detail; /* as api.mirror_holdings has it */
    char *text;     /* of a service, which cannot be got by itself */
} Listed;

typedef struct {
    TableId id;
    int64_t known;     /* an index that Nomad had passed before the listing began */
    char **namespaces; /* that it lists; NULL for all */
    int64_t began_at;

    /* The rest is the thread's until it `is_done`. */
    atomic_bool is_done;
    GError *error;
    GHashTable *listed;                  /* a Listed for each record key */
    int64_t lowest_index, highest_index; /* of its lists */
    bool is_partial;                     /* an item could not be read */
    int64_t ended_at;

    Upstream upstream;
    Cancel *cancel;
    HttpClient *client;
    char *rights;
    Feed *feed; /* is interrupted at the end */
    GThread *thread;
} Survey;

Survey *survey_start(Copy *copy, TableId id, int64_t known);

/* Ends it, if it is not done. */
void survey_free(Survey *survey);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Survey, survey_free)

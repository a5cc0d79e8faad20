/* Checked records, kept in a spool until all of them are known to be good, and then given back in
 * the order in which they are merged. The database knows nothing of them meanwhile. */
#pragma once
#include "base/crypto/secret.h"
#include "ingest/record_source.h"

typedef struct Stage Stage;

/* A run of staged text. */
typedef struct {
    uint64_t offset;
    size_t size; /* 0 for none */
} Extent;

/* A record of an allocation. Its texts are members of api.incoming_alloc, without braces. */
typedef struct {
    Extent head;   /* enough to rank it */
    Extent body;   /* the rest; it follows the head, and starts with a comma */
    Extent job;    /* a whole object; the head names it by its offset */
    size_t events; /* and tasks */
} StagedAlloc;

typedef struct {
    Extent text;
    char *outline; /* a job with only the members that an allocation takes from it */
} StagedJob;

Stage *stage_new(void);
void stage_free(Stage *stage);

/* The job that was staged under this digest, if it is still remembered. Valid until the next call
 * of stage_alloc. */
const StagedJob *stage_find_job(const Stage *stage, const Digest *digest);

/* Takes the allocation apart. `job_digest`, which may be NULL, is that of its job's text as it was
 * read. If stage_find_job knows the digest, the job's outline may stand in for it. */
G_GNUC_WARN_UNUSED_RESULT bool stage_alloc(Stage *stage, Json *alloc, RecordSource source,
                                           const Digest *job_digest, GError **error);
G_GNUC_WARN_UNUSED_RESULT
bool stage_service(Stage *stage, Json *service, bool withdrawn, GError **error);

/* How many records were staged, and the highest of their indexes. */
int64_t stage_count(const Stage *stage);
int64_t stage_highest_index(const Stage *stage);

/* Hands on every record, once. Those of one allocation come together, oldest first, and so do the
 * allocations of one job. `is_first` marks where an allocation begins. */
typedef bool (*StagedAllocVisitor)(const StagedAlloc *record, bool is_first, void *data,
                                   GError **error);
G_GNUC_WARN_UNUSED_RESULT
bool stage_drain_allocs(Stage *stage, StagedAllocVisitor visit, void *data, GError **error);

/* Hands on the newest record of each service, once, as an object of api.incoming_service. */
typedef bool (*StagedServiceVisitor)(Extent record, void *data, GError **error);
G_GNUC_WARN_UNUSED_RESULT
bool stage_drain_services(Stage *stage, StagedServiceVisitor visit, void *data, GError **error);

G_GNUC_WARN_UNUSED_RESULT
bool stage_read(const Stage *stage, Extent extent, GString *onto, GError **error);

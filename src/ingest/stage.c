#include "ingest/stage.h"

#include "ingest/json_digest.h"

enum { BATCH_BYTES = 512 << 10, MAX_REMEMBERED_JOBS = 50000 };

typedef struct {
    Db *db;
    GString *allocs, *jobs, *services; /* JSON arrays, still open */
} Batch;

struct Stage {
    Batch *batch;          /* being filled */
    GThread *sender;       /* of the batch before, so that both we and the database are busy */
    GHashTable *sent_jobs; /* their keys */
};

static Batch *batch_new(Db *db)
{
    Batch *batch = g_new(Batch, 1);
    *batch = (Batch){db, g_string_new("["), g_string_new("["), g_string_new("[")};
    return batch;
}

static void batch_free(Batch *batch)
{
    g_string_free(batch->allocs, TRUE);
    g_string_free(batch->jobs, TRUE);
    g_string_free(batch->services, TRUE);
    g_free(batch);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Batch, batch_free)

/* On the sender's thread. Takes the batch, and returns a GError or NULL. */
static void *send_batch(void *data)
{
    g_autoptr(Batch) batch = data;
    GError *error = NULL;
    const bool sent = db_perform(batch->db, "api.ingest_stage",
                                 DB_ARGS(g_string_append_c(batch->allocs, ']')->str,
                                         g_string_append_c(batch->jobs, ']')->str,
                                         g_string_append_c(batch->services, ']')->str),
                                 &error);
    return sent ? NULL : error;
}

static bool await_sender(Stage *stage, GError **error)
{
    GError *failure = stage->sender ? g_thread_join(g_steal_pointer(&stage->sender)) : NULL;
    if (failure)
        g_propagate_error(error, failure);
    return !failure;
}

static bool start_sender(Stage *stage, GError **error)
{
    if (!await_sender(stage, error))
        return false;
    Batch *full = stage->batch;
    stage->batch = batch_new(full->db);
    stage->sender = g_thread_new("stage", send_batch, full);
    return true;
}

Stage *stage_new(Db *db)
{
    Stage *stage = g_new(Stage, 1);
    *stage = (Stage){.batch = batch_new(db),
                     .sent_jobs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    return stage;
}

void stage_free(Stage *stage)
{
    await_sender(stage, NULL);
    batch_free(stage->batch);
    g_hash_table_unref(stage->sent_jobs);
    g_free(stage);
}

bool stage_flush(Stage *stage, GError **error)
{
    return start_sender(stage, error) && await_sender(stage, error);
}

static bool send_if_full(Stage *stage, GError **error)
{
    const Batch *batch = stage->batch;
    return batch->allocs->len + batch->jobs->len + batch->services->len < BATCH_BYTES ||
           start_sender(stage, error);
}

static GString *next_item(GString *array)
{
    return array->len > 1 ? g_string_append_c(array, ',') : array;
}

/* The key that allocations name the job by. Sending a job twice costs only time. */
static Digest stage_job(Stage *stage, Json *job)
{
    const Digest key = json_digest(job);
    if (g_hash_table_size(stage->sent_jobs) == MAX_REMEMBERED_JOBS)
        g_hash_table_remove_all(stage->sent_jobs);
    if (g_hash_table_add(stage->sent_jobs, g_strdup(key.hex)))
        g_string_append_printf(next_item(stage->batch->jobs), "{\"key\":\"%s\",\"document\":%s}",
                               key.hex, js_text(job));
    return key;
}

bool stage_alloc(Stage *stage, Json *alloc, RecordSource source, GError **error)
{
    g_autoptr(Json) row = json_object_new_object();
    Json *job = js_member(alloc, "Job");
    if (job) {
        const Digest key = stage_job(stage, job);
        js_set_string(row, "job_key", key.hex);
    }
    if (job || js_has(alloc, "JobVersion") || js_has(alloc, "JobType")) {
        js_set_string(row, "job_type", job ? js_string(job, "Type") : js_string(alloc, "JobType"));
        js_set_int(row, "job_version", job ? js_int(job, "Version") : js_int(alloc, "JobVersion"));
    }
    js_remove(alloc, "Job");
    js_remove(alloc, "JobType");
    js_remove(alloc, "JobVersion");

    js_set_bool(row, "stub", source.stub);
    js_set_bool(row, "cli", source.cli);
    js_set_bool(row, "exact", source.exact);
    js_set(row, "document", json_object_get(alloc));
    g_string_append(next_item(stage->batch->allocs), js_text(row));
    return send_if_full(stage, error);
}

bool stage_service(Stage *stage, Json *service, bool withdrawn, GError **error)
{
    g_string_append_printf(next_item(stage->batch->services), "{\"withdrawn\":%s,\"document\":%s}",
                           DB_BOOL(withdrawn), js_text(service));
    return send_if_full(stage, error);
}

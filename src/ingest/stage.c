#include "ingest/stage.h"

#include "base/secret.h"

#include <string.h>

enum { BATCH_BYTES = 512 << 10, MAX_REMEMBERED_JOBS = 50000 };

struct Stage {
    Db *db;
    GString *allocs, *jobs, *services; /* JSON arrays, still open */
    GHashTable *sent_jobs;             /* their keys */
};

Stage *stage_new(Db *db)
{
    Stage *stage = g_new(Stage, 1);
    *stage = (Stage){.db = db,
                     .allocs = g_string_new("["),
                     .jobs = g_string_new("["),
                     .services = g_string_new("["),
                     .sent_jobs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    return stage;
}

void stage_free(Stage *stage)
{
    g_string_free(stage->allocs, TRUE);
    g_string_free(stage->jobs, TRUE);
    g_string_free(stage->services, TRUE);
    g_hash_table_unref(stage->sent_jobs);
    g_free(stage);
}

bool stage_flush(Stage *stage, GError **error)
{
    const bool sent = db_perform(stage->db, "api.ingest_stage",
                                 DB_ARGS(g_string_append_c(stage->allocs, ']')->str,
                                         g_string_append_c(stage->jobs, ']')->str,
                                         g_string_append_c(stage->services, ']')->str),
                                 error);
    g_string_truncate(stage->allocs, 1);
    g_string_truncate(stage->jobs, 1);
    g_string_truncate(stage->services, 1);
    return sent;
}

static bool flush_if_full(Stage *stage, GError **error)
{
    return stage->allocs->len + stage->jobs->len + stage->services->len < BATCH_BYTES ||
           stage_flush(stage, error);
}

static GString *next_item(GString *array)
{
    return array->len > 1 ? g_string_append_c(array, ',') : array;
}

/* The key that allocations name the job by. Sending a job twice costs only time. */
static Digest stage_job(Stage *stage, Json *job)
{
    const char *text = js_text(job);
    const Digest key = digest_of(text, strlen(text));
    if (g_hash_table_size(stage->sent_jobs) == MAX_REMEMBERED_JOBS)
        g_hash_table_remove_all(stage->sent_jobs);
    if (g_hash_table_add(stage->sent_jobs, g_strdup(key.hex)))
        g_string_append_printf(next_item(stage->jobs), "{\"key\":\"%s\",\"document\":%s}", key.hex,
                               text);
    return key;
}

bool stage_alloc(Stage *stage, Json *alloc, Origin origin, GError **error)
{
    g_autoptr(Json) row = json_object_new_object();
    Json *job = js_member(alloc, "Job");
    if (job) {
        const Digest key = stage_job(stage, job);
        js_set_string(row, "job_key", key.hex);
    }
    if (job || origin.stub) {
        js_set_string(row, "job_type", job ? js_string(job, "Type") : js_string(alloc, "JobType"));
        js_set_int(row, "job_version", job ? js_int(job, "Version") : js_int(alloc, "JobVersion"));
    }
    js_remove(alloc, "Job");
    js_remove(alloc, "JobType");
    js_remove(alloc, "JobVersion");

    js_set_bool(row, "stub", origin.stub);
    js_set_bool(row, "cli", origin.cli);
    js_set_bool(row, "exact", origin.exact);
    js_set(row, "document", json_object_get(alloc));
    g_string_append(next_item(stage->allocs), js_text(row));
    return flush_if_full(stage, error);
}

bool stage_service(Stage *stage, Json *service, bool withdrawn, GError **error)
{
    g_string_append_printf(next_item(stage->services), "{\"withdrawn\":%s,\"document\":%s}",
                           DB_BOOL(withdrawn), js_text(service));
    return flush_if_full(stage, error);
}

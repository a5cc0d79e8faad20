#include "ingest/stage.h"

#include "ingest/json_digest.h"
#include "ingest/sorter.h"
#include "ingest/spool.h"

#include <inttypes.h>
#include <string.h>

/* Staging a job twice costs only time. */
enum { JOB_MEMORY = 8 << 20, JOB_OVERHEAD = 200 };

struct Stage {
    Spool *spool;
    Sorter *allocs;   /* by id, ModifyIndex and offset; the value is the job's offset */
    Sorter *services; /* by a digest of the key, and then newest first; the value is the size */
    GHashTable *jobs; /* StagedJobs by digest */
    size_t job_memory;
    GString *text; /* of the record at hand */
    int64_t count, highest_index;
};

static void free_job(void *data)
{
    StagedJob *job = data;
    g_free(job->outline);
    g_free(job);
}

Stage *stage_new(void)
{
    Stage *stage = g_new(Stage, 1);
    *stage = (Stage){.spool = spool_new(),
                     .allocs = sorter_new(),
                     .services = sorter_new(),
                     .jobs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_job),
                     .text = g_string_new(NULL)};
    return stage;
}

void stage_free(Stage *stage)
{
    spool_free(stage->spool);
    sorter_free(stage->allocs);
    sorter_free(stage->services);
    g_hash_table_unref(stage->jobs);
    g_string_free(stage->text, TRUE);
    g_free(stage);
}

int64_t stage_count(const Stage *stage)
{
    return stage->count;
}

int64_t stage_highest_index(const Stage *stage)
{
    return stage->highest_index;
}

bool stage_read(const Stage *stage, Extent extent, GString *onto, GError **error)
{
    return spool_read_onto(stage->spool, extent.offset, extent.size, onto, error);
}

const StagedJob *stage_find_job(const Stage *stage, const Digest *digest)
{
    return g_hash_table_lookup(stage->jobs, digest->hex);
}

static char *outline_of(const Json *job)
{
    static const char *const names[] = {"SubmitTime", "Type", "Version"};
    g_autoptr(Json) outline = json_object_new_object();
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        js_set(outline, names[i], json_object_get(js_member(job, names[i])));
    return g_strdup(js_text(outline));
}

static void remember_job(Stage *stage, const Digest *digest, const Json *job, Extent text)
{
    const StagedJob staged = {text, outline_of(job)};
    if (stage->job_memory > JOB_MEMORY) {
        g_hash_table_remove_all(stage->jobs);
        stage->job_memory = 0;
    }
    stage->job_memory += JOB_OVERHEAD + strlen(staged.outline);
    g_hash_table_insert(stage->jobs, g_strdup(digest->hex), g_memdup2(&staged, sizeof staged));
}

static bool stage_job(Stage *stage, Json *job, const Digest *given, Extent *extent, GError **error)
{
    const Digest digest = given ? *given : json_digest(js_text(job));
    const StagedJob *known = stage_find_job(stage, &digest);
    if (known) {
        *extent = known->text;
        return true;
    }
    const char *text = js_text(job);
    *extent = (Extent){spool_size(stage->spool), strlen(text)};
    remember_job(stage, &digest, job, *extent);
    return spool_append(stage->spool, text, extent->size, error);
}

static void count_record(Stage *stage, const Json *record)
{
    const int64_t index = MAX(js_int(record, "CreateIndex"), js_int(record, "ModifyIndex"));
    stage->highest_index = MAX(stage->highest_index, index);
    stage->count++;
}

/* The first 32 hexadecimal digits of the text. */
static void set_key(uint64_t key[2], const char *text)
{
    for (int digits = 0; digits < 32; text++)
        if (*text != '-') {
            key[digits / 16] = key[digits / 16] << 4 | (uint64_t)g_ascii_xdigit_value(*text);
            digits++;
        }
}

static void append_member(GString *text, const char *name, Json *value)
{
    g_string_append(text, ",\"");
    g_string_append(text, name);
    g_string_append(text, "\":");
    g_string_append(text, js_text(value));
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static void write_head(GString *text, const Json *alloc, RecordSource source, Extent job_text)
{
    const Json *job = js_member(alloc, "Job");
    g_string_printf(text,
                    "\"id\":\"%s\",\"index\":%" PRId64 ",\"stub\":%s,\"cli\":%s,\"exact\":%s,"
                    "\"has_tasks\":%s,\"has_resources\":%s",
                    js_string(alloc, "ID"), js_int(alloc, "ModifyIndex"), truth(source.stub),
                    truth(source.cli), truth(source.exact), truth(js_has(alloc, "TaskStates")),
                    truth(js_has(alloc, "AllocatedResources")));
    if (job)
        g_string_append_printf(text, ",\"job\":%" PRIu64, job_text.offset);
    if (job || js_has(alloc, "JobVersion") || js_has(alloc, "JobType"))
        g_string_append_printf(text, ",\"job_version\":%" PRId64,
                               job ? js_int(job, "Version") : js_int(alloc, "JobVersion"));
}

/* In the parts that a row of state.allocs has. */
static void write_body(GString *text, Json *alloc)
{
    static const char *const in_details[] = {"AllocatedResources", "Metrics", "Resources",
                                             "SharedResources", "TaskResources"};
    static const char *const elsewhere[] = {"Job", "JobType", "JobVersion", "TaskStates"};

    const Json *job = js_member(alloc, "Job");
    append_member(text, "job_type", job ? js_member(job, "Type") : js_member(alloc, "JobType"));
    append_member(text, "task_states", js_member(alloc, "TaskStates"));
    for (size_t i = 0; i < G_N_ELEMENTS(elsewhere); i++)
        js_remove(alloc, elsewhere[i]);

    g_autoptr(Json) details = json_object_new_object();
    for (size_t i = 0; i < G_N_ELEMENTS(in_details); i++) {
        if (js_has(alloc, in_details[i]))
            js_set(details, in_details[i], json_object_get(js_member(alloc, in_details[i])));
        js_remove(alloc, in_details[i]);
    }
    append_member(text, "details", details);
    append_member(text, "document", alloc);
}

bool stage_alloc(Stage *stage, Json *alloc, RecordSource source, const Digest *job_digest,
                 GError **error)
{
    StagedAlloc record = {0};
    Json *job = js_member(alloc, "Job");
    if (job && !stage_job(stage, job, job_digest, &record.job, error))
        return false;
    JS_EACH_MEMBER (js_member(alloc, "TaskStates"), task)
        record.events += 1 + js_length(js_member(task.value, "Events"));

    const uint64_t offset = spool_size(stage->spool);
    SortEntry entry = {{0, 0, (uint64_t)js_int(alloc, "ModifyIndex"), offset}, record.job.offset};
    set_key(entry.key, js_string(alloc, "ID"));
    count_record(stage, alloc);

    GString *text = stage->text;
    write_head(text, alloc, source, record.job);
    record.head = (Extent){offset + sizeof record, text->len};
    write_body(text, alloc);
    record.body = (Extent){record.head.offset + record.head.size, text->len - record.head.size};
    return spool_append(stage->spool, &record, sizeof record, error) &&
           spool_append(stage->spool, text->str, text->len, error) &&
           sorter_add(stage->allocs, entry, error);
}

bool stage_service(Stage *stage, Json *service, bool withdrawn, GError **error)
{
    GString *text = stage->text;
    g_string_printf(text, "%s.%s", js_string(service, "Namespace"), js_string(service, "ID"));
    const Digest key = digest_of(text->str, text->len);
    g_string_printf(text, "{\"withdrawn\":%s,\"document\":%s}", truth(withdrawn), js_text(service));

    /* A deregistration carries the index of the registration that it ends, so it wins a tie. */
    const uint64_t rank = 2 * (uint64_t)js_int(service, "ModifyIndex") + withdrawn;
    SortEntry entry = {{0, 0, UINT64_MAX - rank, spool_size(stage->spool)}, text->len};
    set_key(entry.key, key.hex);
    count_record(stage, service);
    return spool_append(stage->spool, text->str, text->len, error) &&
           sorter_add(stage->services, entry, error);
}

/* A pass over sorted entries, where the first two words of a key name an allocation or a service.
 */
typedef struct {
    const Stage *stage;
    bool has_begun;
    SortEntry first; /* with the same two words as the latest */

    Sorter *by_job;
    StagedAllocVisitor visit_alloc;
    StagedServiceVisitor visit_service;
    void *data;
} Pass;

static bool begins_group(Pass *pass, const SortEntry *entry)
{
    if (pass->has_begun && entry->key[0] == pass->first.key[0] &&
        entry->key[1] == pass->first.key[1])
        return false;
    pass->first = *entry;
    pass->has_begun = true;
    return true;
}

/* From here on an allocation goes by the job and the offset of its oldest record. */
static bool sort_by_job(const SortEntry *entry, void *data, GError **error)
{
    Pass *pass = data;
    begins_group(pass, entry);
    const SortEntry moved = {{pass->first.value, pass->first.key[3], entry->key[2], entry->key[3]}};
    return sorter_add(pass->by_job, moved, error);
}

static bool give_alloc(const SortEntry *entry, void *data, GError **error)
{
    Pass *pass = data;
    StagedAlloc record;
    return spool_read(pass->stage->spool, entry->key[3], &record, sizeof record, error) &&
           pass->visit_alloc(&record, begins_group(pass, entry), pass->data, error);
}

bool stage_drain_allocs(Stage *stage, StagedAllocVisitor visit, void *data, GError **error)
{
    g_autoptr(Sorter) by_job = sorter_new();
    return sorter_drain(stage->allocs, sort_by_job, &(Pass){.by_job = by_job}, error) &&
           sorter_drain(by_job, give_alloc, &(Pass){stage, .visit_alloc = visit, .data = data},
                        error);
}

static bool give_service(const SortEntry *entry, void *data, GError **error)
{
    Pass *pass = data;
    return !begins_group(pass, entry) ||
           pass->visit_service((Extent){entry->key[3], entry->value}, pass->data, error);
}

bool stage_drain_services(Stage *stage, StagedServiceVisitor visit, void *data, GError **error)
{
    return sorter_drain(stage->services, give_service,
                        &(Pass){stage, .visit_service = visit, .data = data}, error);
}

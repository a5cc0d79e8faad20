/* The allocations that one evaluation has placed or updated alike have the same job, so one get
 * serves them all. */
#include "ingest/mirror/plans.h"

#include "base/id.h"

typedef struct {
    Copy *copy;
    GPtrArray *groups; /* each an array of events */
} Plans;

static Json *alloc_of(const Json *event)
{
    return js_member(js_member(event, "Payload"), "Allocation");
}

/* A plan that stops an allocation leaves it its job. */
static bool is_given_a_job(const Json *event)
{
    return g_str_equal(js_string(event, "Type"), "PlanResult") &&
           g_str_equal(js_string(alloc_of(event), "DesiredStatus"), "run");
}

static GHashTable *find_jobless(Db *db, const GPtrArray *events, GError **error)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (guint i = 0; i < events->len; i++) {
        Id id;
        if (id_parse(js_string(alloc_of(events->pdata[i]), "ID"), &id, NULL))
            g_strv_builder_add(builder, id.text);
    }
    g_auto(GStrv) ids = g_strv_builder_end(builder);
    g_autofree char *array = db_format_array((const char *const *)ids);
    g_autoptr(Rows) rows = db_call(db, "api.mirror_jobless", DB_ARGS(array), error);
    GHashTable *found = rows ? g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL) : NULL;
    for (int row = 0; rows && row < rows_count(rows); row++)
        g_hash_table_add(found, g_strdup(rows_text(rows, row, "id")));
    return found;
}

/* Beside canaries, a plan replaces other allocations with the job's older version. */
static char *group_of(const Json *alloc)
{
    const bool is_canary = js_bool(js_member(alloc, "DeploymentStatus"), "Canary");
    return g_strjoin("\n", *js_string(alloc, "EvalID") ? "" : js_string(alloc, "ID"),
                     js_string(alloc, "EvalID"), js_string(alloc, "TaskGroup"),
                     js_string(alloc, "DeploymentID"), js_string(alloc, "ClientStatus"),
                     is_canary ? "canary" : "", NULL);
}

/* The allocation may be gone by now, or have been given a later job. */
static bool take_job(size_t position, Gotten gotten, void *data, GError **error)
{
    const Plans *plans = data;
    const GPtrArray *group = plans->groups->pdata[position];
    const Json *first = alloc_of(group->pdata[0]);
    g_autoptr(Json) job = NULL;
    if (g_str_equal(js_string(gotten.record, "EvalID"), js_string(first, "EvalID")))
        job = json_object_get(js_member(gotten.record, "Job"));
    if (!job) {
        const int64_t index =
            js_int(first, is_given_a_job(group->pdata[0]) ? "ModifyIndex" : "CreateIndex");
        g_autoptr(Rows) row = db_call(
            plans->copy->db, "api.mirror_job_at",
            DB_ARGS(js_string(first, "Namespace"), js_string(first, "JobID"), DB_INT(index)),
            error);
        if (!row)
            return false;
        job = js_parse(rows_text(row, 0, "body"));
    }
    for (guint i = 0; job && i < group->len; i++)
        js_set(alloc_of(group->pdata[i]), "Job", json_object_get(job));
    return true;
}

bool plans_add_jobs(Copy *copy, const GPtrArray *events, GError **error)
{
    if (!events->len)
        return true;
    g_autoptr(GHashTable) jobless = find_jobless(copy->db, events, error);
    g_autoptr(GHashTable) by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; jobless && i < events->len; i++) {
        const Json *alloc = alloc_of(events->pdata[i]);
        Id id;
        if (!id_parse(js_string(alloc, "ID"), &id, NULL) ||
            (!g_hash_table_remove(jobless, id.text) && !is_given_a_job(events->pdata[i])))
            continue;
        g_autofree char *name = group_of(alloc);
        GPtrArray *group = g_hash_table_lookup(by_name, name);
        if (!group) {
            g_ptr_array_add(groups, group = g_ptr_array_new());
            g_hash_table_insert(by_name, g_steal_pointer(&name), group);
            g_ptr_array_add(paths, g_strconcat(tables[TABLE_ALLOCS].get, id.text, NULL));
        }
        g_ptr_array_add(group, events->pdata[i]);
    }
    return jobless && getters_fetch(copy->getters, (char *const *)paths->pdata, paths->len,
                                    take_job, &(Plans){copy, groups}, error);
}

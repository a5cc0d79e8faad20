#include "agent/uplink/alloc_records.h"

enum { JOBS_KEPT = 8 };

struct AllocRecords {
    Uplink *uplink;
    Json *jobs; /* by key, the least recently used first */
};

AllocRecords *alloc_records_new(Uplink *uplink)
{
    AllocRecords *records = g_new(AllocRecords, 1);
    *records = (AllocRecords){uplink, json_object_new_object()};
    return records;
}

void alloc_records_free(AllocRecords *records)
{
    json_object_put(records->jobs);
    g_free(records);
}

static void forget_old_jobs(const AllocRecords *records)
{
    while (js_length(records->jobs) > JOBS_KEPT) {
        JsCursor oldest = js_cursor(records->jobs);
        js_next_member(&oldest);
        g_autofree char *key = g_strdup(oldest.name);
        js_remove(records->jobs, key);
    }
}

static char *path_for(const AllocRecords *records, char **ids)
{
    g_autofree char *list = g_strjoinv(",", ids);
    GString *path = g_string_new(NULL);
    g_string_printf(path, "records?ids=%s&have=", list);
    JS_EACH_MEMBER (records->jobs, job)
        g_string_append_printf(path, "%s%s", g_str_has_suffix(path->str, "=") ? "" : ",", job.name);
    return g_string_free(path, FALSE);
}

static bool attach_job(const AllocRecords *records, Json *record, const Json *sent, GError **error)
{
    const char *key = js_string(record, "JobKey");
    Json *job = json_object_get(js_member(js_has(sent, key) ? sent : records->jobs, key));
    if (!job)
        return fail(error, ERR_INTERNAL, "the server sent an allocation without its job");
    js_remove(records->jobs, key);
    js_set(records->jobs, key, job);
    js_set(record, "Job", js_copy(job));
    js_remove(record, "JobKey");
    return true;
}

Json *alloc_records_fetch(AllocRecords *records, char **ids, GError **error)
{
    forget_old_jobs(records);
    g_autofree char *path = path_for(records, ids);
    g_autoptr(Json) answer = uplink_call(records->uplink, (UplinkCall){path}, error);
    if (!answer)
        return NULL;
    Json *allocs = js_member(answer, "Allocs");
    if (!js_is_array(allocs)) {
        fail(error, ERR_INTERNAL, "the answer's Allocs is %s", js_type_name(allocs));
        return NULL;
    }
    JS_EACH_ITEM (allocs, record)
        if (!attach_job(records, record.value, js_member(answer, "Jobs"), error))
            return NULL;
    return json_object_get(allocs);
}

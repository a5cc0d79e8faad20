#include "ingest/mirror/survey.h"

#include "base/clock.h"
#include "base/id.h"

#include <string.h>

static void free_listed(void *listed)
{
    g_free(((Listed *)listed)->text);
    g_free(listed);
}

static bool take_item(Json *item, void *data, GError **error)
{
    const Survey *survey = data;
    const char *id = js_string(item, "ID");
    const bool has_free_id = survey->id == TABLE_JOBS || survey->id == TABLE_SERVICES;
    if (has_free_id ? !*id : !id_parse(id, &(Id){0}, NULL))
        return fail(error, ERR_INVALID, "an item of the list has no valid ID");
    const Listed listed = {js_int(item, "ModifyIndex"),
                           survey->id == TABLE_ALLOCS
                               ? js_int(item, "JobVersion")
                               : js_int(js_member(item, "JobSummary"), "ModifyIndex"),
                           survey->id == TABLE_SERVICES ? g_strdup(js_text(item)) : NULL};
    g_hash_table_insert(survey->listed, record_key(js_string(item, "Namespace"), id),
                        g_memdup2(&listed, sizeof listed));
    return true;
}

static bool gather(Json *item, void *items, G_GNUC_UNUSED GError **error)
{
    js_append(items, json_object_get(item));
    return true;
}

/* `start` ends where a parameter may follow. With `items` the list goes there. */
static Fetched *list(Survey *survey, const char *start, const char *namespace, Json *items,
                     GError **error)
{
    g_autofree char *safe_namespace = g_uri_escape_string(namespace, "*", FALSE);
    g_autofree char *path = g_strconcat(start, "namespace=", safe_namespace, NULL);
    ListReader reader = {items ? gather : take_item, items ? (void *)items : survey};
    Fetched *reply = nomad_list(&survey->upstream, survey->client, path, &reader, error);
    survey->is_partial |= reader.is_partial;
    return reply;
}

/* Sets `is_refused` if Nomad cannot list this one. */
static bool list_services_at(Survey *survey, const char *start, const char *namespace,
                             bool *is_refused, GError **error)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(Fetched) reply = list(survey, start, namespace, NULL, &failure);
    if (reply)
        return true;
    *is_refused = true;
    return nomad_is_records_fault(&survey->upstream, survey->client, failure) ||
           fail(error, error_status(failure), "%s", failure->message);
}

static bool list_services_by_alloc(Survey *survey, const char *namespace, GError **error)
{
    g_autoptr(Json) allocs = json_object_new_array();
    g_autoptr(Fetched) reply =
        list(survey,
             "/v1/allocations?task_states=false&filter=ClientStatus==running%20or%20"
             "ClientStatus==pending&",
             namespace, allocs, error);
    g_autoptr(GHashTable) jobs = g_hash_table_new(g_str_hash, g_str_equal);
    JS_EACH_ITEM (reply ? allocs : NULL, alloc) {
        const char *job = js_string(alloc.value, "JobID");
        g_autofree char *safe_job = g_uri_escape_string(job, "/", FALSE);
        g_autofree char *start = g_strconcat("/v1/job/", safe_job, "/services?", NULL);
        if (g_hash_table_add(jobs, (char *)job) &&
            !list_services_at(survey, start, namespace, &survey->is_partial, error))
            return false;
    }
    return reply != NULL;
}

/* Nomad cannot list a service with a slash in its name, so the jobs that run are asked for theirs.
 */
static bool list_services(Survey *survey, const Json *names, GError **error)
{
    JS_EACH_ITEM (names, group) {
        const char *namespace = js_string(group.value, "Namespace");
        bool has_odd_name = false;
        JS_EACH_ITEM (js_member(group.value, "Services"), service) {
            g_autofree char *safe_name =
                g_uri_escape_string(js_string(service.value, "ServiceName"), NULL, FALSE);
            g_autofree char *start = g_strconcat("/v1/service/", safe_name, "?", NULL);
            if (!list_services_at(survey, start, namespace, &has_odd_name, error))
                return false;
        }
        if (has_odd_name && !list_services_by_alloc(survey, namespace, error))
            return false;
    }
    return true;
}

static bool list_namespace(Survey *survey, const char *namespace, GError **error)
{
    g_autoptr(Json) names = survey->id == TABLE_SERVICES ? json_object_new_array() : NULL;
    g_autoptr(Fetched) reply = list(survey, tables[survey->id].list, namespace, names, error);
    if (!reply)
        return false;
    survey->lowest_index = MIN(survey->lowest_index, fetched_index(reply));
    survey->highest_index = MAX(survey->highest_index, fetched_index(reply));
    return list_services(survey, names, error);
}

/* Nomad refuses a named namespace that the token may not read, but leaves it out of all in silence.
 */
static bool list_all(Survey *survey, GError **error)
{
    if (!survey->namespaces)
        return list_namespace(survey, "*", error) &&
               readable_confirm(survey->rights, &survey->upstream, survey->client, error);
    for (char **name = survey->namespaces; *name; name++)
        if (!list_namespace(survey, *name, error))
            return false;
    return true;
}

static void *run(void *data)
{
    Survey *survey = data;
    if (list_all(survey, &survey->error))
        survey->lowest_index = MIN(survey->lowest_index, survey->highest_index);
    survey->ended_at = clock_steady();
    survey->is_done = true;
    feed_interrupt(survey->feed);
    return NULL;
}

Survey *survey_start(Copy *copy, TableId id, int64_t known)
{
    Survey *survey = g_new(Survey, 1);
    *survey =
        (Survey){id,
                 known,
                 readable_namespaces(&copy->readable, id, false),
                 clock_steady(),
                 .listed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_listed),
                 .lowest_index = INT64_MAX,
                 .upstream = *copy->upstream,
                 .cancel = cancel_new(),
                 .rights = readable_rights(&copy->readable),
                 .feed = copy->feed};
    survey->upstream.cancel = survey->cancel;
    survey->client = client_new(&survey->upstream.tls, survey->cancel);
    survey->thread = g_thread_new("survey", run, survey);
    return survey;
}

void survey_free(Survey *survey)
{
    cancel_raise(survey->cancel);
    g_thread_join(survey->thread);
    client_free(survey->client);
    cancel_free(survey->cancel);
    g_hash_table_unref(survey->listed);
    g_strfreev(survey->namespaces);
    g_clear_error(&survey->error);
    g_free(survey->rights);
    g_free(survey);
}

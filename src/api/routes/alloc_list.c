/* Listing allocations. */
#include "api/store/alloc_list.h"
#include "model/schema/shapes.h"

static bool list_where(Call *call, const char *member, const char *value, GError **error)
{
    g_auto(Page) page = {0};
    AllocQuery query = {.page = &page, .member = member, .value = value};
    bool task_states = true, resources = false;
    if (!request_bool(call->request, "resources", &resources, error) ||
        !request_bool(call->request, "task_states", &task_states, error) ||
        !page_open(&page, call, &alloc_filter_shape, error) ||
        !page_cursor(&page, "alloc", &query.cursor, error) ||
        !request_bool(call->request, "collected", &query.cursor.with_collected, error))
        return false;

    /* Any row can move the start of a malformed token, whatever the list is narrowed to. */
    if (query.cursor.loose_token)
        page_watch(call, TOPIC_ALLOCS_IN_NAMESPACE);
    if (!page_seek(&page, &query.cursor, error))
        return false;

    query.form = (task_states ? FRAGMENT_TASK_STATES : 0) | (resources ? FRAGMENT_RESOURCES : 0);
    if (!alloc_query_run(&query, error))
        return false;
    page_close(&page);
    return true;
}

static bool list_allocs(Call *call, GError **error)
{
    return list_where(call, NULL, NULL, error);
}

static bool list_of_job(Call *call, GError **error)
{
    return list_where(call, "JobID", call->subject, error);
}

/* Allocations can be here without their evaluation, as imported ones are. The gate has then found
 * no namespace, so a management token gets them all, and any other those of the request's. */
static bool admit_without_eval(Call *call, GError **error)
{
    const char *namespace = request_text(call->request, "namespace", "default");
    if (acl_is_management(call->caller->acl))
        return true;
    const bool may_read = acl_allows(call->caller->acl, namespace, CAP_READ_JOB);
    call->namespaces = g_strdupv((char *[]){may_read ? (char *)namespace : NULL, NULL});
    return acl_allows_somewhere(call->caller->acl, CAP_READ_JOB) ||
           fail(error, ERR_DENIED, "Permission denied");
}

static bool list_of_eval(Call *call, GError **error)
{
    g_autofree char *id = g_ascii_strdown(call->subject, -1);
    reply_watch(call->reply, TOPIC_EVAL, id);
    return (call->namespace || admit_without_eval(call, error)) &&
           list_where(call, "EvalID", id, error);
}

const Route alloc_list_routes[] = {
    {HTTP_GET,
     "/v1/allocations",
     list_allocs,
     {NEED_ACROSS_NAMESPACES, CAP_READ_JOB},
     .cached = true,
     .in_mirror = MIRROR_ANSWERS},
    {HTTP_GET,
     "/v1/job/{id...}/allocations",
     list_of_job,
     {NEED_ACROSS_NAMESPACES, CAP_READ_JOB},
     .cached = true},
    {HTTP_GET, "/v1/evaluation/{id}/allocations", list_of_eval, {NEED_ON_EVAL, CAP_READ_JOB}},
    {0},
};

/* Listing allocations. */
#include "api/store/alloc_list.h"
#include "api/route.h"

static bool list_allocs(Call *call, GError **error)
{
    return alloc_list_answer(call, NULL, NULL, error);
}

static bool list_of_job(Call *call, GError **error)
{
    return alloc_list_answer(call, "JobID", call->subject, error);
}

/* Allocations can be here without their evaluation, as imported ones are. authorize() has then
 * found no namespace. A management token gets them all, and any other those in the request's
 * namespace. */
static bool admit_without_eval(Call *call, GError **error)
{
    const char *namespace = request_text(call->request, "namespace", "default");
    g_clear_pointer(&call->namespaces, g_strfreev);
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
           alloc_list_answer(call, "EvalID", id, error);
}

const Route alloc_list_routes[] = {
    {HTTP_GET,
     "/v1/allocations",
     list_allocs,
     {NEED_ACROSS_NAMESPACES, CAP_READ_JOB},
     .in_mirror = MIRROR_COPIES,
     .rests_on = TOPIC_ALLOCS},
    {HTTP_GET, "/v1/job/{id...}/allocations", list_of_job, {NEED_ACROSS_NAMESPACES, CAP_READ_JOB}},
    {HTTP_GET, "/v1/evaluation/{id}/allocations", list_of_eval, {NEED_ON_EVAL, CAP_READ_JOB}},
    {0},
};

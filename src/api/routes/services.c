/* Reading service registrations. */
#include "api/paging/listing.h"
#include "api/route.h"
#include "model/schema/shapes.h"

static bool list_names(Call *call, GError **error)
{
    static const Listing names = {"api.service_names", {.order = LIST_UNPAGED}, {TOPIC_SERVICES}};
    return listing_answer(call, &names, NULL, error);
}

static bool list_registrations(Call *call, GError **error)
{
    static const Listing registrations = {
        "api.service_list", {&service_shape}, .index_tables = TOPIC_BIT(TOPIC_SERVICES)};
    if (request_param(call->request, "choose"))
        return fail(error, ERR_INVALID, "allocd does not support choose");
    g_autoptr(Json) options = json_object_new_object();
    js_set_string(options, "name", call->subject);
    reply_watch(call->reply, TOPIC_SERVICES_NAMED, call->subject);
    return listing_answer(call, &registrations, options, error);
}

static bool lists_all(const Request *request)
{
    return !request_param(request, "choose");
}

const Route service_routes[] = {
    {HTTP_GET,
     "/v1/services",
     list_names,
     {NEED_ACROSS_NAMESPACES, CAP_READ_JOB | CAP_AS_WORKLOAD},
     .in_mirror = MIRROR_COPIES,
     .rests_on = TOPIC_SERVICES},
    {HTTP_GET,
     "/v1/service/{name}",
     list_registrations,
     {NEED_ACROSS_NAMESPACES, CAP_READ_JOB | CAP_AS_WORKLOAD},
     .in_mirror = MIRROR_COPIES,
     .rests_on = TOPIC_SERVICES,
     .is_held = lists_all},
    {0},
};

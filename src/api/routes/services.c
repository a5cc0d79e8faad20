/* Reading service registrations. */
#include "api/paging/listing.h"
#include "model/schema/shapes.h"

static bool list_names(Call *call, GError **error)
{
    g_autofree char *namespaces = db_format_array((const char *const *)call->namespaces);
    reply_watch(call->reply, TOPIC_SERVICES, NULL);
    return listing_one(call, "api.service_names",
                       DB_ARGS(namespaces, request_text(call->request, "prefix", "")), "", error);
}

static bool list_registrations(Call *call, GError **error)
{
    if (request_param(call->request, "choose"))
        return fail(error, ERR_INVALID, "allocd does not support choose");
    g_autoptr(Json) options = json_object_new_object();
    js_set_string(options, "name", call->subject);
    reply_watch(call->reply, TOPIC_SERVICES_NAMED, call->subject);
    return listing_answer(call, &(Listing){"api.service_list", &service_shape, options}, error);
}

const Route service_routes[] = {
    {HTTP_GET,
     "/v1/services",
     list_names,
     {NEED_ACROSS_NAMESPACES, CAP_READ_JOB | CAP_AS_WORKLOAD},
     .in_mirror = MIRROR_ANSWERS},
    {HTTP_GET,
     "/v1/service/{name}",
     list_registrations,
     {NEED_ACROSS_NAMESPACES, CAP_READ_JOB | CAP_AS_WORKLOAD},
     .in_mirror = MIRROR_ANSWERS},
    {0},
};

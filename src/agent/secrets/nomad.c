#include "agent/secrets/nomad.h"

#include "agent/uplink/uplink.h"

static Json *read_variable(const SecretReader *reader, const Json *block, void **session,
                           GError **error)
{
    const char *path = js_string(block, "Path");
    const char *given = js_string(js_member(block, "Config"), "namespace");
    const char *namespace = *given ? given : js_string(reader->alloc, "Namespace");
    g_autofree char *route = g_strconcat("/v1/var/", path, "?namespace=", namespace, NULL);
    g_autoptr(Secret) token = reader->token(reader->data, "default");
    if (!*session)
        *session = uplink_new(reader->agent, reader->cancel);

    g_autoptr(GError) failure = NULL;
    g_autoptr(Json) variable = uplink_call(*session, (UplinkCall){route, .token = token}, &failure);
    if (js_is_object(js_member(variable, "Items")))
        return json_object_get(js_member(variable, "Items"));

    const int status = failure ? error_status(failure) : ERR_UNAVAILABLE;
    fail(error, ERR_UNAVAILABLE, "the variable %s in namespace %s %s", path, namespace,
         status == ERR_NOT_FOUND ? "does not exist"
         : status == ERR_DENIED  ? "is forbidden to this task: permission denied"
                                 : "cannot be read, since the server does not answer");
    return NULL;
}

static void close_uplink(void *session)
{
    uplink_free(session);
}

const Provider nomad_provider = {"nomad", read_variable, close_uplink};

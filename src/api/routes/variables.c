/* Variables. Their items are sealed before they reach the database. */
#include "api/body.h"
#include "api/paging/listing.h"
#include "model/identity/variable.h"
#include "model/schema/shapes.h"

static bool may_list(const Caller *caller, const Json *metadata)
{
    return acl_allows_variable(caller->acl, js_string(metadata, "Namespace"),
                               js_string(metadata, "Path"), VARIABLE_LIST);
}

static bool list_variables(Call *call, GError **error)
{
    static const Listing variables = {"api.variable_list",
                                      {&variable_metadata_shape, .may_show = may_list},
                                      {TOPIC_VARIABLES_IN_NAMESPACE}};
    return listing_answer(call, &variables, NULL, error);
}

static char *place_of(const Call *call)
{
    return g_strconcat("variable/", call->namespace, "/", call->subject, NULL);
}

/* Sends the variable, without its items if the caller may write it but not read it. */
static bool send_variable(Call *call, const Rows *row, GError **error)
{
    const char *metadata = rows_text(row, 0, "metadata");
    g_autoptr(Json) variable =
        metadata ? js_parse(metadata) : shape_complete(&variable_metadata_shape, NULL);
    js_set_string(variable, "Namespace", call->namespace);
    js_set_string(variable, "Path", call->subject);
    js_set(variable, "Items", NULL);
    if (metadata &&
        acl_allows_variable(call->caller->acl, call->namespace, call->subject, VARIABLE_READ)) {
        g_autofree char *place = place_of(call);
        g_autoptr(Secret) items =
            shared_key_open(call->options->key, place, rows_text(row, 0, "sealed_items"), error);
        if (!items)
            return false;
        js_set(variable, "Items", js_parse(items));
    }
    reply_json(call->reply, js_text(variable));
    return true;
}

static bool get_variable(Call *call, GError **error)
{
    g_autoptr(Rows) row =
        db_call(call->db, "api.variable_get", DB_ARGS(call->namespace, call->subject), error);
    if (!row)
        return false;
    g_autofree char *key = g_strjoin("/", call->namespace, call->subject, NULL);
    reply_watch(call->reply, TOPIC_VARIABLE, key);
    reply_read_at(call->reply, rows_int(row, 0, "index"));
    return rows_text(row, 0, "metadata") ? send_variable(call, row, error)
                                         : fail(error, ERR_NOT_FOUND, "variable not found");
}

/* Writes the variable's sealed items, or for NULL deletes the variable. */
static bool store(Call *call, const char *sealed, GError **error)
{
    const char *cas = request_text(call->request, "cas", NULL);
    if (cas && !g_ascii_string_to_unsigned(cas, 10, 0, INT64_MAX, NULL, NULL))
        return fail(error, ERR_INVALID, "can not parse cas: it must be an index");
    for (char **name = call->request->query; *name; name += 2)
        if (g_str_has_prefix(*name, "lock-"))
            return fail(error, ERR_INVALID, "allocd does not support variable locks");

    g_autoptr(Rows) row = db_call(call->db, "api.variable_set",
                                  DB_ARGS(call->namespace, call->subject, sealed, cas), error);
    if (!row)
        return false;
    reply_written_at(call->reply, rows_int(row, 0, "index"));
    call->reply->status = rows_bool(row, 0, "conflicts") ? ERR_CONFLICT : sealed ? 200 : 204;
    return call->reply->status == 204 || send_variable(call, row, error);
}

static bool put_variable(Call *call, GError **error)
{
    g_autoptr(Json) body = body_parse(call, &variable_request_shape, error);
    if (!body || !variable_check(call->subject, body, error))
        return false;
    g_autofree char *place = place_of(call);
    g_autofree char *sealed =
        shared_key_seal(call->options->key, place, js_text(js_member(body, "Items")), error);
    return sealed && store(call, sealed, error);
}

static bool delete_variable(Call *call, GError **error)
{
    return variable_check_path(call->subject, error) && store(call, NULL, error);
}

const Route variable_routes[] = {
    {HTTP_GET, "/v1/vars", list_variables, {NEED_SOME_VARIABLE}},
    {HTTP_GET, "/v1/var/{path...}", get_variable, {NEED_ON_VARIABLE, .use = VARIABLE_READ}},
    {HTTP_WRITE,
     "/v1/var/{path...}",
     put_variable,
     {NEED_ON_VARIABLE, .use = VARIABLE_WRITE},
     .most_body = BODY_MEDIUM},
    {HTTP_DELETE,
     "/v1/var/{path...}",
     delete_variable,
     {NEED_ON_VARIABLE, .use = VARIABLE_DESTROY}},
    {0},
};

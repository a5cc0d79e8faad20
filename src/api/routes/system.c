/* What concerns every kind of record: searching by prefix, and collecting what has finished. */
#include "api/auth/authorize.h"
#include "api/background/collection.h"
#include "api/body.h"
#include "api/store/document.h"
#include "base/text.h"

static const Shape text_shape = {SHAPE_STRING};
static const Shape search_shape = {
    SHAPE_RECORD,
    .members = (const ShapeMember[]){{"Context", &text_shape}, {"Prefix", &text_shape}, {0}}};

static bool search(Call *call, GError **error)
{
    static const char *const contexts[] = {"all", "allocs", "evals", "jobs", "nodes", NULL};
    g_autoptr(Json) request = body_parse(call, &search_shape, error);
    if (!request)
        return false;
    g_autofree char *context = text_excerpt(js_string(request, "Context"));
    if (!g_strv_contains(contexts, js_string(request, "Context")))
        return fail(error, ERR_INVALID,
                    "allocd does not support searching %s: context must be one of all, allocs, "
                    "evals, jobs, nodes",
                    context);

    g_autofree char *namespaces = db_format_array(authorize_namespaces(call));
    return document_answer(
        call, "api.search",
        DB_ARGS(namespaces, js_string(request, "Prefix"), js_string(request, "Context"),
                DB_BOOL(acl_allows_scope(call->caller->acl, SCOPE_NODE, LEVEL_READ))),
        "", error);
}

static bool collect(Call *call, GError **error)
{
    return collection_force(call->db, error);
}

const Route system_routes[] = {
    {HTTP_WRITE, "/v1/search", search, {NEED_ACROSS_NAMESPACES, CAP_READ_JOB}, .lane = LANE_QUICK},
    {HTTP_WRITE, "/v1/system/gc", collect, {NEED_MANAGEMENT}, .lane = LANE_SLOW},
    {0},
};

/* Nomad's API has no id for a cluster. So it is known by random ids that outlast most records: the
 * token's accessor, its signing keys and some nodes. Any one of these "marks" in common, or one
 * allocation, shows that it is the same. */
#include "ingest/mirror/cluster.h"

/* NULL, and no error, for what this release of Nomad or this token does not have. */
static Json *get_if_there(Copy *copy, const char *path, GError **error)
{
    g_autoptr(GError) failure = NULL;
    Json *body = *error ? NULL : nomad_get(copy->upstream, copy->client, path, &failure);
    if (failure && error_status(failure) != ERR_DENIED &&
        !nomad_is_records_fault(copy->upstream, copy->client, failure))
        g_propagate_error(error, g_steal_pointer(&failure));
    return body;
}

static void add_marks(GStrvBuilder *marks, const Json *records, const char *member)
{
    JS_EACH_ITEM (records, record)
        if (*js_string(record.value, member))
            g_strv_builder_add(marks, js_string(record.value, member));
}

static char **find_marks(Copy *copy, const char *region, GError **error)
{
    g_autoptr(GStrvBuilder) marks = g_strv_builder_new();
    const char *accessor = js_string(copy->readable.token, "AccessorID");

    /* A global token is in every region. */
    g_autofree char *token_mark = g_strconcat(accessor, " in ", region, NULL);
    if (*accessor)
        g_strv_builder_add(marks, token_mark);
    g_autoptr(Json) keys = get_if_there(copy, "/.well-known/jwks.json", error);
    add_marks(marks, js_member(keys, "keys"), "kid");
    g_autoptr(Json) nodes = readable_allows(&copy->readable, TABLE_NODES, NULL)
                                ? get_if_there(copy, "/v1/nodes?per_page=20", error)
                                : NULL;
    add_marks(marks, nodes, "ID");
    return g_strv_builder_end(marks);
}

/* Of several regions it is the one with the same leader. NULL if Nomad does not say. */
static char *find_region(Copy *copy, GError **error)
{
    g_autoptr(Json) regions = get_if_there(copy, "/v1/regions", error);
    if (js_length(regions) < 2)
        return g_strdup(js_as_string(js_item(regions, 0)));
    g_autoptr(Json) leader = get_if_there(copy, "/v1/status/leader", error);
    JS_EACH_ITEM (leader ? regions : NULL, region) {
        const char *name = js_as_string(region.value);
        g_autofree char *escaped = g_uri_escape_string(name ? name : "", NULL, FALSE);
        g_autofree char *path = g_strconcat("/v1/status/leader?region=", escaped, NULL);
        g_autoptr(Json) its_leader = nomad_get(copy->upstream, copy->client, path, NULL);
        if (json_object_equal(leader, its_leader))
            return g_strdup(name);
    }
    return NULL;
}

static bool has_any_alloc(Copy *copy, const Json *ids, GError **error)
{
    JS_EACH_ITEM (ids, id) {
        g_autofree char *path = g_strconcat("/v1/allocation/", js_as_string(id.value), NULL);
        g_autoptr(Json) alloc = get_if_there(copy, path, error);
        if (alloc)
            return true;
    }
    return false;
}

static bool is_another(Copy *copy, char **marks, GError **error)
{
    g_autoptr(Rows) row = db_call(copy->db, "api.mirror_identity", DB_NO_ARGS, error);
    g_autoptr(Json) known = row ? js_parse(rows_text(row, 0, "marks")) : NULL;
    g_autoptr(Json) allocs = row ? js_parse(rows_text(row, 0, "allocs")) : NULL;
    JS_EACH_ITEM (known, mark)
        if (g_strv_contains((const char *const *)marks, js_as_string(mark.value)))
            return false;
    const bool differs = (js_length(known) && *marks) || (copy->went_back && js_length(allocs));
    return differs && !has_any_alloc(copy, allocs, error);
}

bool cluster_claim(Copy *copy, GError **error)
{
    GError *failure = NULL;
    g_autofree char *region = find_region(copy, &failure);
    g_auto(GStrv) marks = find_marks(copy, region, &failure);
    if (!failure && is_another(copy, marks, &failure) && !failure)
        fail(&failure, ERR_CONFLICT,
             "a different cluster is at Nomad's address than this database mirrors; give the right "
             "address, or else run `allocd mirror --stop` first");
    if (failure) {
        g_propagate_error(error, failure);
        return false;
    }
    g_autofree char *array = db_format_array((const char *const *)marks);
    return db_perform(copy->db, "api.mirror_claim",
                      DB_ARGS(copy->upstream->address, region,
                              DB_BOOL(!js_bool(copy->readable.token, "HasNoAcls")), array),
                      error);
}

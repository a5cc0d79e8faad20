#include "api/store/coverage.h"

#include "api/proxy/to_nomad.h"
#include "api/route.h"

#include <string.h>

static bool has_name(const Json *names, const char *wanted)
{
    JS_EACH_ITEM (names, name)
        if (!g_strcmp0(js_as_string(name.value), wanted))
            return true;
    return false;
}

/* `held` is NULL for all. Nomad has no archives: it shows a deleted namespace's records under its
 * name. With `namespace=*`, or for a record that was not found, any namespace may matter. */
static bool covers(const Json *held, const Call *call)
{
    if (call->namespace && strchr(call->namespace, '~'))
        return false;
    return !held || (call->namespace && has_name(held, call->namespace));
}

static void check_call(Call *call, const Rows *tables)
{
    const TopicSet needed = call->policy->mirrored_tables | call->further_tables;
    for (int row = 0; row < rows_count(tables); row++) {
        const char *name = rows_text(tables, row, "name");
        if (!name || !(needed & TOPIC_BIT(topic_parse(name))))
            continue;
        g_autoptr(Json) held = js_parse(rows_text(tables, row, "namespaces"));
        call->reply->is_partial |= !covers(held, call);
        if (held && !js_length(held) && rows_int(tables, row, "through") >= 0 && !call->error &&
            call_route(call)->rests_on == topic_parse(name))
            to_nomad_refuse_own_token(&call->error);
    }
}

void coverage_check(Call *calls, size_t count)
{
    g_autoptr(Rows) tables = NULL;
    g_autoptr(GError) failure = NULL;
    for (Call *call = calls; call < calls + count; call++) {
        if (!call->policy->mirrored_tables || call->policy->is_forwarded ||
            (call->error && error_status(call->error) != ERR_NOT_FOUND))
            continue;
        if (!tables && !failure)
            tables = db_call(call->db, "api.mirror_progress", DB_NO_ARGS, &failure);
        call->reply->is_mirrored = true;
        if (tables) {
            check_call(call, tables);
        } else {
            g_clear_error(&call->error);
            call->error = g_error_copy(failure);
        }
    }
}

#include "ingest/mirror/copy.h"

#include "base/clock.h"
#include "base/log.h"

char *copy_probe_namespace(const Copy *copy, TableId id)
{
    g_auto(GStrv) names = readable_namespaces(&copy->readable, id, false);
    return g_strdup(names ? names[0] : "default");
}

int64_t copy_probe(Copy *copy, TableId id, GError **error)
{
    g_autofree char *namespace = copy_probe_namespace(copy, id);
    return namespace || id == TABLE_NAMESPACES
               ? nomad_probe(copy->upstream, copy->client, id, namespace ? namespace : "default",
                             10 * SECOND, error)
               : 0;
}

bool copy_note_gap(Copy *copy, const char *cause, int64_t up_to, GError **error)
{
    const char *after = DB_INT(MAX(progress_through(&copy->progress, TABLE_ALLOCS), 0));
    g_autoptr(Rows) row =
        db_call(copy->db, "api.mirror_note_gap", DB_ARGS(cause, after, DB_INT(up_to)), error);
    if (row && rows_bool(row, 0, "is_new"))
        log_warn("history has a gap", "cause", cause, "after_index", after, "last_index",
                 DB_INT(up_to));
    copy->has_open_gap = true;
    copy->is_unproven = false;
    return row != NULL;
}

void copy_note_left_out(Copy *copy, TableId id, const char *namespace)
{
    if (g_hash_table_add(copy->lacking[id], g_strdup(namespace)))
        copy->progress.tables[id].must_compare = true;
}

bool copy_reopen(Copy *copy, const char *why, GError **error)
{
    copy->must_reopen = true;
    return fail(error, ERR_UNAVAILABLE, "%s", why);
}

/* Reading one allocation. */
#include "api/auth/authorize.h"
#include "api/batch.h"
#include "api/store/lookup.h"
#include "base/id.h"
#include "base/json/text.h"
#include "http/reply_memory.h"

/* It takes the place of an allocation's closing brace. NULL if neither the row nor the store has
 * it. */
static GBytes *job_piece(FragmentCache *store, const Rows *rows, int row)
{
    const char *key = rows_text(rows, row, "job_key"), *job = rows_text(rows, row, "job");
    GBytes *piece = NULL;
    if (key)
        fragment_cache_find(store, key, 1, FRAGMENT_JOB, &piece);
    if (piece || !job)
        return piece;

    g_autoptr(GString) text = g_string_new(",\"Job\":");
    js_compact(text, job);
    g_string_append_c(text, '}');
    piece = reply_memory_copy(text->str, text->len);
    return key ? fragment_cache_add(store, key, FRAGMENT_JOB, piece) : piece;
}

/* `jobs` gets a piece for each row that has an allocation. Most share their job with others, so
 * the jobs are asked for only once one is found to be missing. */
static Rows *fetch_allocs(const Call *call, const char *ids, GPtrArray *jobs, GError **error)
{
    for (bool with_jobs = false;; with_jobs = true) {
        g_autoptr(Rows) rows =
            db_call(call->db, "api.allocs_get", DB_ARGS(ids, DB_BOOL(with_jobs)), error);
        bool lacks_one = false;
        g_ptr_array_set_size(jobs, 0);
        for (int row = 0; rows && row < rows_count(rows); row++) {
            g_ptr_array_add(jobs, job_piece(call->options->pieces, rows, row));
            lacks_one |= !jobs->pdata[row] && rows_text(rows, row, "body");
        }
        if (!lacks_one || with_jobs)
            return g_steal_pointer(&rows);
    }
}

static size_t get_allocs(Call *const *calls, size_t count, GError **error)
{
    g_autofree char *ids = batch_subjects(calls, count);
    g_autoptr(GPtrArray) jobs = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    g_autoptr(Rows) rows = fetch_allocs(calls[0], ids, jobs, error);
    for (int row = 0; rows && row < (int)count; row++) {
        Call *call = calls[row];
        if (authorize_found(call, rows_text(rows, row, "namespace"), &call->error) &&
            lookup_answer(call, TOPIC_ALLOC, rows, row, &call->error)) {
            g_string_truncate(call->reply->body, call->reply->body->len - 1);
            reply_share(call->reply, g_bytes_ref(jobs->pdata[row]));
        }
    }
    return rows ? count : 0;
}

static bool get_services(Call *call, GError **error)
{
    Id id;
    if (!id_parse(call->subject, &id, error))
        return fail_within(error, "alloc lookup failed");

    g_autoptr(Rows) row =
        db_call(call->db, "api.alloc_services", DB_ARGS(id.text, call->namespace), error);
    if (!row)
        return false;

    reply_watch(call->reply, TOPIC_ALLOC, id.text);
    reply_watch(call->reply, TOPIC_SERVICES_OF_ALLOC, id.text);
    reply_read_at(call->reply, rows_int(row, 0, "index"));
    const char *body = rows_text(row, 0, "body");
    if (!body)
        return fail(error, ERR_NOT_FOUND, "allocation not found");

    reply_json(call->reply, body);
    return true;
}

const Route alloc_routes[] = {
    {HTTP_GET, "/v1/allocation/{id}", .for_batch = get_allocs,
     .need = {NEED_ON_FOUND_ALLOC, CAP_READ_JOB, .conceals = true}, .in_mirror = MIRROR_ANSWERS,
     .cached = true},
    {HTTP_GET,
     "/v1/allocation/{id}/services",
     get_services,
     {NEED_IN_NAMESPACE, CAP_READ_JOB},
     .in_mirror = MIRROR_ANSWERS},
    {0},
};

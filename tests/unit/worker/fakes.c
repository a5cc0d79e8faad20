#include "worker/fakes.h"

#include "fixture.h"

#include <libpq-fe.h>

bool listener_is_hearing(const Listener *listener)
{
    return !listener->is_down;
}

int64_t listener_catch_up(Listener *listener)
{
    listener->is_asked = true;
    return listener->rounds + 1;
}

int64_t fake_listener_begin(Listener *listener)
{
    cr_assert(listener->is_asked, "no catch-up was asked for");
    listener->is_asked = false;
    return ++listener->rounds;
}

void pool_submit(Pool *pool, PoolWork *work)
{
    cr_assert_null(g_queue_find(&pool->queued, work), "the work is queued already");
    g_queue_push_tail(&pool->queued, work);
}

void pool_linger(Pool *pool, PoolWork *work)
{
    g_queue_push_tail(&pool->lingering, work);
}

void pool_hasten(Pool *pool, PoolWork *work)
{
    if (g_queue_remove(&pool->lingering, work))
        pool_submit(pool, work);
}

void pool_cancel(Pool *pool, PoolWork *work)
{
    cr_assert(g_queue_remove(&pool->queued, work), "the work is not queued");
}

static PoolWork *take_oldest(Pool *pool)
{
    cr_assert_gt(pool->queued.length, 0, "no work is queued");
    return g_queue_pop_head(&pool->queued);
}

PoolWork *fake_pool_start(Pool *pool)
{
    PoolWork *work = take_oldest(pool);
    work->on_start(work);
    work->run(work, &(Databases){0});
    return work;
}

void fake_pool_end(PoolWork *work)
{
    work->on_end(work);
}

void fake_pool_drain(Pool *pool)
{
    while (pool->queued.length || pool->lingering.length) {
        pool_hasten(pool, g_queue_peek_head(&pool->lingering));
        fake_pool_end(fake_pool_start(pool));
    }
}

void fake_pool_time_out(Pool *pool)
{
    fake_pool_end(take_oldest(pool));
}

Request *sample_request(const char *token, const char *uri)
{
    g_autofree char *uri_variable = g_strconcat("REQUEST_URI=", uri, NULL);
    g_autofree char *token_variable = g_strconcat("HTTP_X_NOMAD_TOKEN=", token, NULL);
    char method[] = "REQUEST_METHOD=GET";
    Request *request =
        request_new((char *[]){method, uri_variable, token_variable, NULL}, NULL, NULL);
    cr_assert_not_null(request);
    request_narrow(request, (const char *const[]){"pretty", "prefix", NULL});
    return request;
}

static void clear_rights(void *rights)
{
    g_ptr_array_unref(((Rights *)rights)->topics);
}

Rights *sample_rights(const char *token, const char *role)
{
    Rights *rights = g_atomic_rc_box_new(Rights);
    *rights = (Rights){.key = digest_of(role, strlen(role)),
                       .token_key = digest_of(token ? token : "", token ? strlen(token) : 0),
                       .topics = g_ptr_array_new_with_free_func(g_free),
                       .clear = clear_rights};
    g_ptr_array_add(rights->topics, topic_format(TOPIC_TOKEN, token ? token : ""));
    return rights;
}

Reply *sample_reply(const char *alloc, size_t size)
{
    Reply *reply = reply_new();
    g_autofree char *number = g_strnfill(size, '1');
    reply_json(reply, number);
    reply_watch(reply, TOPIC_ALLOC, alloc);
    reply_finish(reply, NULL);
    return reply;
}

static void set_value(Rows *rows, int row, int column, char *text)
{
    cr_assert(PQsetvalue(rows, row, column, text, (int)strlen(text)));
}

/* Built as api.changes_since gives it: the counter, then a row for the topic, which has an index
 * only if it is a whole table. */
static Changes *changes_to(int64_t index, char *name, bool is_table)
{
    g_autoptr(Rows) rows = PQmakeEmptyPGresult(NULL, PGRES_TUPLES_OK);
    char names[][6] = {"index", "topic"};
    PGresAttDesc columns[] = {{.name = names[0]}, {.name = names[1]}};
    cr_assert(PQsetResultAttrs(rows, 2, columns));
    g_autofree char *digits = g_strdup_printf("%" G_GINT64_FORMAT, index);
    set_value(rows, 0, 0, digits);
    set_value(rows, 1, 1, name);
    if (is_table)
        set_value(rows, 1, 0, digits);
    return changes_new(rows);
}

Changes *sample_changes(int64_t index, Topic topic, const char *key)
{
    g_autofree char *name = topic_format(topic, key);
    return changes_to(index, name, !key && topic != TOPIC_ALL);
}

Changes *sample_wildcard(Topic table)
{
    g_autofree char *name = g_strconcat(topic_name(table), "/*", NULL);
    return changes_to(1, name, false);
}

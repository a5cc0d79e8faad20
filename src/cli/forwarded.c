#include "cli/forwarded.h"

#include "base/clock.h"
#include "base/json/tree.h"
#include "db/migrate.h"

#include <string.h>

/* Past this, while the database is down, an audit row keeps saying that its answer is unknown. */
enum { MOST_WAITING_ROWS = 10000, PAUSE_MICROSECONDS = 20000 };

struct Forwarded {
    const char *database;
    GMutex lock;
    GCond has_news;
    Json *counts;   /* by Prometheus series */
    Json *statuses; /* by audit row */
};

static void add_count(Json *counts, const char *series, int64_t count)
{
    js_set_int(counts, series, js_int(counts, series) + count);
}

/* A failed write may have been made, so its counts are dropped. Statuses are harmless to repeat. */
static void *keep_writing(void *data)
{
    Forwarded *forwarded = data;
    g_autoptr(Db) db = db_new((DbOptions){.address = forwarded->database,
                                          .application = "allocd errorlog",
                                          .timeout = 10 * SECOND,
                                          .check = schema_check});
    for (;; g_usleep(PAUSE_MICROSECONDS)) {
        g_mutex_lock(&forwarded->lock);
        while (!js_length(forwarded->counts))
            g_cond_wait(&forwarded->has_news, &forwarded->lock);
        g_mutex_unlock(&forwarded->lock);
        while (!db_connect(db, NULL))
            g_usleep(G_USEC_PER_SEC);

        g_mutex_lock(&forwarded->lock);
        g_autoptr(Json) counts = forwarded->counts;
        g_autoptr(Json) statuses = forwarded->statuses;
        forwarded->counts = json_object_new_object();
        forwarded->statuses = json_object_new_object();
        g_mutex_unlock(&forwarded->lock);
        if (db_perform(db, "api.forwarded", DB_ARGS(js_text(counts), js_text(statuses)), NULL))
            continue;

        G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&forwarded->lock);
        JS_EACH_MEMBER (statuses, status)
            js_set_int(forwarded->statuses, status.name, json_object_get_int64(status.value));
    }
    return NULL;
}

Forwarded *forwarded_new(const char *database)
{
    Forwarded *forwarded = g_new(Forwarded, 1);
    *forwarded = (Forwarded){database, .counts = json_object_new_object(),
                             .statuses = json_object_new_object()};
    g_mutex_init(&forwarded->lock);
    g_cond_init(&forwarded->has_news);
    if (database)
        g_thread_unref(g_thread_new("forwarded", keep_writing, forwarded));
    return forwarded;
}

/* An upgrade is decided inside the WebSocket, and the others are nginx's own. */
static bool is_nomads_answer(int64_t status)
{
    return status >= 200 && status != ERR_TOO_MANY && status != 499 && status != 502 &&
           status != 504;
}

bool forwarded_take(Forwarded *forwarded, const char *message)
{
    g_auto(GStrv) words = g_strsplit(message, " ", 5);
    int64_t status = 0;
    if (g_strv_length(words) != 4 || !g_str_equal(words[0], "forwarded") ||
        !g_ascii_string_to_signed(words[1], 10, 0, 599, &status, NULL) ||
        words[2][strspn(words[2], G_CSET_a_2_z G_CSET_DIGITS "/{}._-")])
        return false;

    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&forwarded->lock);
    static const char *const families[] = {"allocd_requests_total", "allocd_forwarded_total"};
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++) {
        g_autofree char *series = g_strdup_printf("%s{route=\"%s\",code=\"%dxx\"}", families[i],
                                                  words[2], (int)status / 100);
        add_count(forwarded->counts, series, 1);
    }
    if (is_nomads_answer(status) && js_length(forwarded->statuses) < MOST_WAITING_ROWS &&
        g_ascii_string_to_signed(words[3], 10, 1, INT64_MAX, NULL, NULL))
        js_set_int(forwarded->statuses, words[3], status);
    g_cond_signal(&forwarded->has_news);
    return true;
}

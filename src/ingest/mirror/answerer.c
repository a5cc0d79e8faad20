#include "ingest/mirror/answerer.h"

#include "base/clock.h"
#include "db/mirror_question.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define PATIENCE (40 * MILLISECOND)
#define GATHERING (2 * MILLISECOND)
#define PROBE_TIMEOUT (2 * SECOND)

/* More than these are not a worker's, each of which has one out at a time. */
enum { MOST_OPEN_QUESTIONS = 4096 };

typedef struct {
    int64_t index, wanted;
    char *namespace;
    int64_t overdue; /* an index that the copy did not reach in time: nobody waits until it has */
} TableStatus;

typedef struct {
    MirrorQuestion question;
    int64_t needed[TABLE_COUNT];
    int64_t deadline;
} OpenQuestion;

/* The questions that Nomad has not been asked for. Under load the same workers come back after each
 * answer, so it waits a moment for as many as there were last time, and asks once for all. */
typedef struct {
    GArray *questions; /* of OpenQuestion */
    guint expected;
    int64_t until;
} Gathering;

struct Answerer {
    Upstream upstream;
    Cancel *cancel;
    DbOptions database;
    Feed *feed;
    GThread *thread;
    int raised; /* an eventfd: a table's index has been set */

    GMutex lock; /* for the rest */
    TableStatus tables[TABLE_COUNT];
    bool is_alarmed;
    GError *error;
};

/* The index that the copy must reach: INT64_MAX if Nomad does not say, or has gone back. */
static int64_t ask_nomad(Answerer *answerer, HttpClient *client, TableId id)
{
    TableStatus *table = &answerer->tables[id];
    g_mutex_lock(&answerer->lock);
    g_autofree char *namespace = g_strdup(table->namespace);
    const int64_t before = table->index;
    g_mutex_unlock(&answerer->lock);
    if (!namespace)
        return 0;

    const int64_t index =
        nomad_probe(&answerer->upstream, client, id, namespace, PROBE_TIMEOUT, NULL);
    const bool is_alarming = index < MAX(before, 0);
    g_mutex_lock(&answerer->lock);
    const bool is_news = index > MAX(table->index, table->wanted);
    table->wanted = MAX(table->wanted, index);
    answerer->is_alarmed |= is_alarming;
    g_mutex_unlock(&answerer->lock);
    if (is_news || is_alarming)
        feed_interrupt(answerer->feed);
    return is_alarming ? INT64_MAX : index;
}

static bool take_questions(Db *db, Gathering *gathering, const GArray *open, GError **error)
{
    g_autoptr(Rows) none = NULL;
    if (!db_poll(db, &none, error))
        return false;
    if (!gathering->questions->len)
        gathering->until = clock_steady() + GATHERING;
    for (Notification next; db_next_notification(db, &next);) {
        OpenQuestion taken = {0};
        if (open->len + gathering->questions->len < MOST_OPEN_QUESTIONS &&
            mirror_question_next(&next.payload, &taken.question))
            g_array_append_val(gathering->questions, taken);
    }
    return true;
}

/* Moves the questions to `open`, with the indexes that Nomad has now. */
static void open_questions(Answerer *answerer, HttpClient *client, GArray *questions, GArray *open)
{
    TopicSet asked = 0;
    for (guint i = 0; i < questions->len; i++)
        asked |= g_array_index(questions, OpenQuestion, i).question.tables;
    for (TableId id = 0; id < TABLE_COUNT; id++) {
        const int64_t needed =
            asked & TOPIC_BIT(tables[id].topic) ? ask_nomad(answerer, client, id) : 0;
        for (guint i = 0; i < questions->len; i++) {
            g_array_index(questions, OpenQuestion, i).needed[id] = needed;
            g_array_index(questions, OpenQuestion, i).deadline = clock_steady() + PATIENCE;
        }
    }
    g_array_append_vals(open, questions->data, questions->len);
    g_array_set_size(questions, 0);
}

/* False while it is worth waiting. The caller holds the lock. */
static bool decide(Answerer *answerer, const OpenQuestion *open, MirrorQuestion *answer)
{
    const bool is_late = clock_steady() >= open->deadline;
    *answer = (MirrorQuestion){open->question.nonce};
    for (TableId id = 0; id < TABLE_COUNT; id++) {
        TableStatus *table = &answerer->tables[id];
        if (!(open->question.tables & TOPIC_BIT(tables[id].topic)) || open->needed[id] == INT64_MAX)
            continue;
        if (table->index >= open->needed[id])
            answer->tables |= TOPIC_BIT(tables[id].topic);
        else if (table->overdue <= table->index && !is_late)
            return false;
        else if (table->overdue <= table->index)
            table->overdue = open->needed[id];
    }
    return true;
}

static bool send_answers(Answerer *answerer, Db *db, GArray *open, GError **error)
{
    g_autoptr(GString) payload = g_string_new(NULL);
    g_mutex_lock(&answerer->lock);
    for (guint i = open->len, count = 0; i-- > 0 && count < MOST_QUESTIONS_IN_PAYLOAD;) {
        MirrorQuestion answer;
        if (decide(answerer, &g_array_index(open, OpenQuestion, i), &answer)) {
            mirror_question_append(payload, answer);
            g_array_remove_index_fast(open, i);
            count++;
        }
    }
    g_mutex_unlock(&answerer->lock);
    return !payload->len ||
           db_perform(db, "pg_notify", DB_ARGS(MIRROR_ANSWERS_CHANNEL, payload->str), error);
}

/* A question may also come in with the result of an answer, and then leaves nothing to poll for. */
static bool answer_questions(Answerer *answerer, Db *db, GError **error)
{
    g_autoptr(HttpClient) client = client_new(&answerer->upstream.tls, answerer->cancel);
    g_autoptr(GArray) open = g_array_new(FALSE, FALSE, sizeof(OpenQuestion));
    g_autoptr(GArray) unasked = g_array_new(FALSE, FALSE, sizeof(OpenQuestion));
    Gathering gathering = {unasked};
    const int socket = db_socket(db);
    while (!cancel_is_raised(answerer->cancel)) {
        if (!take_questions(db, &gathering, open, error))
            return false;
        const guint count = unasked->len;
        if (count && (count >= gathering.expected || clock_steady() >= gathering.until)) {
            open_questions(answerer, client, unasked, open);
            if (!take_questions(db, &gathering, open, error))
                return false;
            gathering.expected = count + unasked->len;
        }
        const guint before = open->len;
        if (!send_answers(answerer, db, open, error))
            return false;
        struct pollfd watched[] = {{socket, POLLIN},
                                   {answerer->raised, open->len ? POLLIN : 0},
                                   {cancel_descriptor(answerer->cancel), POLLIN}};
        const int timeout_ms = unasked->len ? 1 : open->len ? 5 : -1;
        if (open->len == before && poll(watched, G_N_ELEMENTS(watched), timeout_ms) > 0 &&
            watched[1].revents)
            eventfd_read(answerer->raised, &(eventfd_t){0});
    }
    return true;
}

/* On every new connection, so that none is made unnoticed. */
static bool take_office(G_GNUC_UNUSED const void *data, Db *db, GError **error)
{
    return db_execute(db, "LISTEN " MIRROR_QUESTIONS, error) &&
           db_perform(db, "api.mirror_become_answerer", DB_NO_ARGS, error);
}

static void *run(void *data)
{
    Answerer *answerer = data;
    g_autoptr(Db) db = db_new(answerer->database);
    GError *error = NULL;
    if (db_connect(db, &error) && answer_questions(answerer, db, &error))
        return NULL;
    g_mutex_lock(&answerer->lock);
    answerer->error = error;
    g_mutex_unlock(&answerer->lock);
    feed_interrupt(answerer->feed);
    return NULL;
}

Answerer *answerer_new(const Upstream *upstream, DbOptions database, Feed *feed)
{
    Answerer *answerer = g_new(Answerer, 1);
    *answerer = (Answerer){*upstream, cancel_new(), database, feed,
                           .raised = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    answerer->upstream.cancel = answerer->cancel;
    answerer->database.check = take_office;
    for (TableId id = 0; id < TABLE_COUNT; id++)
        answerer->tables[id].index = -1;
    g_mutex_init(&answerer->lock);
    return answerer;
}

void answerer_start(Answerer *answerer)
{
    if (!answerer->thread)
        answerer->thread = g_thread_new("answerer", run, answerer);
}

void answerer_free(Answerer *answerer)
{
    cancel_raise(answerer->cancel);
    if (answerer->thread)
        g_thread_join(answerer->thread);
    for (TableId id = 0; id < TABLE_COUNT; id++)
        g_free(answerer->tables[id].namespace);
    cancel_free(answerer->cancel);
    close(answerer->raised);
    g_clear_error(&answerer->error);
    g_mutex_clear(&answerer->lock);
    g_free(answerer);
}

void answerer_set_index(Answerer *answerer, TableId id, int64_t index)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&answerer->lock);
    TableStatus *table = &answerer->tables[id];
    if (index > table->index)
        eventfd_write(answerer->raised, 1);
    if (index < table->index)
        table->wanted = table->overdue = 0;
    table->index = index;
}

void answerer_set_namespace(Answerer *answerer, TableId id, const char *namespace)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&answerer->lock);
    g_free(answerer->tables[id].namespace);
    answerer->tables[id].namespace = g_strdup(namespace);
    answerer->tables[id].wanted = answerer->tables[id].overdue = 0;
}

int64_t answerer_wanted(Answerer *answerer, TableId id)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&answerer->lock);
    return answerer->tables[id].wanted;
}

bool answerer_take_alarm(Answerer *answerer)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&answerer->lock);
    const bool was_alarmed = answerer->is_alarmed;
    answerer->is_alarmed = false;
    return was_alarmed;
}

bool answerer_check(Answerer *answerer, GError **error)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&answerer->lock);
    return !answerer->error ||
           fail(error, error_status(answerer->error), "%s", answerer->error->message);
}

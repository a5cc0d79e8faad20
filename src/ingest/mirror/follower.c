#include "ingest/mirror/follower.h"

#include "base/clock.h"
#include "base/log.h"
#include "ingest/mirror/events.h"
#include "ingest/mirror/fetch.h"
#include "ingest/mirror/reconcile.h"

#define POLL_EVERY SECOND
#define CHECK_RIGHTS_EVERY (15 * SECOND)
#define SUBSCRIBE_AGAIN_AFTER (30 * SECOND) /* where Nomad has refused */
#define BUSY_PAUSE (5 * MILLISECOND)

/* How long events that may be on their way are awaited: before a table's index is taken over or the
 * table is listed; before a list is believed; and that at the start, where Nomad sends its buffer.
 */
#define GRACE (25 * MILLISECOND)
#define QUIET (200 * MILLISECOND)
#define FIRST_QUIET SECOND

/* A table rests for so many times as long as its last comparison took. */
enum { REST = 2, REST_IF_NOBODY_WAITS = 10 };

typedef struct {
    int64_t seen;                   /* its highest index in Nomad */
    int64_t probed_past;            /* the last break before it was last asked for */
    int64_t awaited, awaited_since; /* the oldest of its indexes that the copy lacks */
    int64_t compared_at, cost;
} Watch;

typedef struct {
    Copy *copy;
    Answerer *answerer;
    Watch watches[TABLE_COUNT];
    Survey *survey; /* NULL unless one is under way */
    bool was_live;
    int64_t began_at, polled_at, checked_rights_at, fetched_at;

    /* The oldest poll that the copy has not reached; `at` is 0 if there is none. */
    struct {
        int64_t at, indexes[TABLE_COUNT];
    } goal;
} Follower;

static void clear_follower(Follower *follower)
{
    g_clear_pointer(&follower->survey, survey_free);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Follower, clear_follower)

/* An index that has not moved shows that no break so far has touched the table. */
static bool probe(Follower *follower, TableId id, GError **error)
{
    Copy *copy = follower->copy;
    Progress *progress = &copy->progress;
    TableProgress *table = &progress->tables[id];
    const int64_t known = MAX(progress->cursor, copy->highest_index);
    const int64_t index = copy_probe(copy, id, error);
    if (index < 0)
        return false;
    if (id == TABLE_NAMESPACES ? index != copy->readable.namespaces_index
                               : index && index < table->index)
        return copy_reopen(copy, "a table has changed in a way that no event tells", error);

    follower->watches[id].seen = MAX(follower->watches[id].seen, index);
    follower->watches[id].probed_past = progress->last_break;
    copy->highest_index = MAX(copy->highest_index, index);
    if (index <= progress_through(progress, id) && !table->must_compare)
        table->through = MAX(progress_through(progress, id), known);
    return true;
}

static bool poll_tables(Follower *follower, GError **error)
{
    const int64_t now = follower->polled_at = clock_steady();
    for (TableId id = 0; id < TABLE_COUNT; id++)
        if (!probe(follower, id, error))
            return false;
    for (TableId id = 0; id < TABLE_COUNT && !follower->goal.at; id++)
        follower->goal.indexes[id] = follower->watches[id].seen;
    follower->goal.at = follower->goal.at ? follower->goal.at : now;
    if (now < follower->checked_rights_at + CHECK_RIGHTS_EVERY)
        return true;

    const Copy *copy = follower->copy;
    follower->checked_rights_at = now;
    g_autofree char *rights = readable_rights(&copy->readable);
    return readable_confirm(rights, copy->upstream, copy->client, error);
}

/* Nomad raises a table's index with some writes that change none of its records. The second batch
 * of the last write may still be on its way. */
static void take_over_index(const Follower *follower, TableId id)
{
    Progress *progress = &follower->copy->progress;
    const Watch *watch = &follower->watches[id];
    const bool is_complete = watch->awaited < progress->cursor || id == TABLE_JOBS ||
                             (clock_steady() > watch->awaited_since + GRACE &&
                              !feed_state(follower->copy->feed).has_backlog);
    if (g_hash_table_size(follower->copy->touched[id]))
        return;
    progress_raise_to_announced(progress, id);
    if (is_complete && watch->awaited <= progress_through(progress, id))
        progress_raise(progress, id, watch->awaited);
}

static bool settle(Follower *follower, TableId id, GError **error)
{
    const Progress *progress = &follower->copy->progress;
    const TableProgress *table = &progress->tables[id];
    Watch *watch = &follower->watches[id];
    const bool is_past_break = table->through >= progress->last_break;
    if ((!is_past_break && watch->probed_past < progress->last_break &&
         watch->seen <= table->through) ||
        (id == TABLE_NAMESPACES && answerer_wanted(follower->answerer, id) > table->index))
        if (!probe(follower, id, error))
            return false;

    watch->seen = MAX(watch->seen, MAX(answerer_wanted(follower->answerer, id), table->announced));
    for (int round = 0; round < 2; round++) {
        if (watch->awaited <= table->index && watch->seen > table->index) {
            watch->awaited = watch->seen;
            watch->awaited_since = clock_steady();
        }
        take_over_index(follower, id);
    }
    return true;
}

static bool is_due(const Follower *follower, TableId id, FeedState feed)
{
    const Progress *progress = &follower->copy->progress;
    const TableProgress *table = &progress->tables[id];
    const Watch *watch = &follower->watches[id];
    const int64_t now = clock_steady(), through = progress_through(progress, id);
    if (!table->must_compare && watch->seen <= through)
        return false;

    /* An expensive comparison is worth a longer wait for the event that would save it. */
    const bool is_unexplained =
        watch->awaited > MAX(table->index, through) &&
        (watch->awaited <= progress->cursor || !feed.is_live ||
         (!feed.has_backlog && now > watch->awaited_since + CLAMP(watch->cost, GRACE, SECOND)));
    if (table->must_compare || is_unexplained)
        return now >= watch->compared_at + REST * watch->cost;
    return through < progress->last_break &&
           now >= watch->compared_at + REST_IF_NOBODY_WAITS * watch->cost;
}

/* The one that has waited longest goes first. */
static void start_due_survey(Follower *follower, FeedState feed)
{
    TableId next = TABLE_COUNT;
    for (TableId id = TABLE_ALLOCS; id < TABLE_COUNT; id++)
        if (is_due(follower, id, feed) &&
            (next == TABLE_COUNT ||
             follower->watches[id].compared_at < follower->watches[next].compared_at))
            next = id;
    Copy *copy = follower->copy;
    if (next < TABLE_COUNT)
        follower->survey =
            survey_start(copy, next, MAX(copy->progress.cursor, copy->highest_index));
}

/* Only allocations have a history that an early comparison would put out of order. */
static bool has_events_before(const Follower *follower, const Survey *survey, FeedState feed)
{
    const Copy *copy = follower->copy;
    const bool is_past = copy->progress.cursor >= survey->highest_index;
    if (survey->id != TABLE_ALLOCS || !feed.is_live ||
        copy->progress.tables[survey->id].index < 0 || (is_past && copy->has_one_stream))
        return true;
    const int64_t now = clock_steady();
    const int64_t quiet = copy->is_unproven ? FIRST_QUIET : is_past ? GRACE : QUIET;
    return (!feed.has_backlog && now > MAX(feed.heard_at, survey->ended_at) + quiet) ||
           (is_past && now > survey->ended_at + FIRST_QUIET);
}

static bool advance_survey(Follower *follower, GError **error)
{
    const FeedState feed = feed_state(follower->copy->feed);
    if (!follower->survey)
        start_due_survey(follower, feed);
    if (!follower->survey || !follower->survey->is_done)
        return true;
    if (follower->survey->error)
        return fail(error, error_status(follower->survey->error), "%s",
                    follower->survey->error->message);
    if (!has_events_before(follower, follower->survey, feed))
        return true;

    g_autoptr(Survey) survey = g_steal_pointer(&follower->survey);
    Watch *watch = &follower->watches[survey->id];
    const bool is_done = reconcile_table(follower->copy, survey, error);
    watch->cost = survey->ended_at - survey->began_at;
    watch->compared_at = clock_steady();
    return is_done;
}

/* Workers forward the event stream unless the copy has Nomad's. */
static bool check_feed(Follower *follower, bool is_first, GError **error)
{
    Copy *copy = follower->copy;
    const FeedState feed = feed_state(copy->feed);
    if (feed.has_ended &&
        (feed.is_live || clock_steady() > follower->began_at + SUBSCRIBE_AGAIN_AFTER))
        return copy_reopen(copy, "the event stream has ended", error);
    if (!is_first && feed.is_live == follower->was_live)
        return true;

    follower->was_live = feed.is_live;
    g_auto(GStrv) covered = readable_namespaces(&copy->readable, TABLE_ALLOCS, false);
    g_autofree char *array = db_format_array((const char *const *)covered);
    return db_perform(copy->db, "api.mirror_hold",
                      DB_ARGS(topic_name(TOPIC_EVENTS), feed.is_live ? array : "{}"), error);
}

/* Under a backlog the jobs wait, so that each is fetched once for many events. */
static bool fetch_when_due(Follower *follower, GError **error)
{
    if (feed_state(follower->copy->feed).has_backlog &&
        clock_steady() < follower->fetched_at + SECOND)
        return true;
    const bool is_fetched = fetch_touched(follower->copy, error);
    follower->fetched_at = clock_steady();
    return is_fetched;
}

static bool publish(const Follower *follower, GError **error)
{
    Progress *progress = &follower->copy->progress;
    if (!progress_save(progress, follower->copy->db, false, error))
        return false;
    for (TableId id = 0; id < TABLE_COUNT; id++)
        answerer_set_index(follower->answerer, id,
                           progress->tables[id].must_compare ? -1 : progress->tables[id].index);
    return true;
}

static bool has_reached(const Follower *follower, const int64_t *indexes)
{
    for (TableId id = 0; id < TABLE_COUNT; id++) {
        const TableProgress *table = &follower->copy->progress.tables[id];
        if (table->must_compare ||
            table->index < (indexes ? indexes[id] : follower->watches[id].seen))
            return false;
    }
    return true;
}

static bool take_turn(Follower *follower, GError **error)
{
    Copy *copy = follower->copy;
    const bool is_idle = !follower->survey && has_reached(follower, NULL);
    const int64_t until_poll = follower->polled_at + POLL_EVERY - clock_steady();
    const int64_t patience = is_idle && !follower->goal.at ? until_poll : BUSY_PAUSE;
    if (!events_follow(copy, patience, error) || !publish(follower, error) ||
        !fetch_when_due(follower, error) || !answerer_check(follower->answerer, error) ||
        !check_feed(follower, false, error))
        return false;
    if ((answerer_take_alarm(follower->answerer) ||
         clock_steady() >= follower->polled_at + POLL_EVERY) &&
        !poll_tables(follower, error))
        return false;
    for (TableId id = 0; id < TABLE_COUNT; id++)
        if (!settle(follower, id, error))
            return false;
    return publish(follower, error) && advance_survey(follower, error) &&
           (!copy->has_stray_namespace || reconcile_namespaces(copy, error)) &&
           publish(follower, error);
}

bool follow(Copy *copy, Answerer *answerer, bool once, bool *is_whole, GError **error)
{
    const int64_t now = clock_steady();
    g_auto(Follower) follower = {copy, answerer, .began_at = now, .checked_rights_at = now};
    if (!check_feed(&follower, true, error) || !poll_tables(&follower, error))
        return false;
    while (!cancel_is_raised(copy->upstream->cancel)) {
        if (!take_turn(&follower, error))
            return false;
        if (!follower.goal.at || !has_reached(&follower, follower.goal.indexes))
            continue;
        if (!db_perform(copy->db, "api.mirror_contact",
                        DB_ARGS(DB_INT(clock_steady() - follower.goal.at)), error))
            return false;
        follower.goal.at = 0;
        copy->went_back = false;
        if (!*is_whole && !once)
            log_info("the mirror is up to date");
        *is_whole = true;
        if (once)
            break;
    }
    return true;
}

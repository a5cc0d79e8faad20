#include "model/placement/ranking.h"

#include "model/placement/suitability.h"

typedef enum { OUT_OF_REACH, FILTERED, EXHAUSTED, ADMITS } Standing;

typedef struct {
    Standing standing;
    const char *reason; /* if it is filtered or exhausted */
} Verdict;

/* The counts of Nomad's AllocMetric. Each table maps a text to a count. */
typedef struct {
    int in_pool;
    GHashTable *by_datacenter, *filtered, *exhausted;
} Census;

struct Ranking {
    Host *hosts;
    const char *const *unsuitable;
    int count;
    const Needs *needs;
    const char *pool;

    Verdict *verdicts;
    Census census;
    const char *metrics; /* the census as text; NULL once that has changed */

    /* A tournament. Host i is at count + i if it admits the group, and each place above holds the
     * better of the two below it, so the best is at 1. */
    Host **winners;
};

static Verdict verdict_on(const Ranking *ranking, const Host *host)
{
    const char *unsuitable = ranking->unsuitable[host->number];
    if (host->is_silent || (unsuitable && !*unsuitable))
        return (Verdict){OUT_OF_REACH, NULL};
    if (unsuitable || needs_other_host(ranking->needs, host))
        return (Verdict){FILTERED, unsuitable ? unsuitable : "distinct_hosts"};
    const char *unmet = needs_unmet(ranking->needs, host);
    return (Verdict){unmet ? EXHAUSTED : ADMITS, unmet};
}

static Census census_new(void)
{
    return (Census){0, g_hash_table_new(g_str_hash, g_str_equal),
                    g_hash_table_new(g_str_hash, g_str_equal),
                    g_hash_table_new(g_str_hash, g_str_equal)};
}

static void census_clear(Census *census)
{
    g_hash_table_unref(census->by_datacenter);
    g_hash_table_unref(census->filtered);
    g_hash_table_unref(census->exhausted);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Census, census_clear)

static void add_to(GHashTable *counts, const char *text, int change)
{
    const int count = GPOINTER_TO_INT(g_hash_table_lookup(counts, text)) + change;
    if (count)
        g_hash_table_insert(counts, (char *)text, GINT_TO_POINTER(count));
    else
        g_hash_table_remove(counts, text);
}

static void count_reason(Census *census, Verdict verdict, int change)
{
    if (verdict.reason)
        add_to(verdict.standing == FILTERED ? census->filtered : census->exhausted, verdict.reason,
               change);
}

static void count_host(Census *census, const Ranking *ranking, const Host *host)
{
    const Verdict verdict = ranking->verdicts[host->number];
    census->in_pool +=
        host->node->is_ready && !host->is_silent && node_is_in_pool(host->node, ranking->pool);
    if (verdict.standing != OUT_OF_REACH)
        add_to(census->by_datacenter, host->node->datacenter, 1);
    count_reason(census, verdict, 1);
}

/* A group is spread over the nodes, so that losing one costs it least. Either may be NULL. */
static Host *better_of(Host *one, Host *other)
{
    if (!one || !other)
        return one ? one : other;
    if (one->staying.of_group != other->staying.of_group)
        return one->staying.of_group < other->staying.of_group ? one : other;
    if (one->free_memory != other->free_memory)
        return one->free_memory > other->free_memory ? one : other;
    return one->number < other->number ? one : other;
}

/* NULL unless it admits the group. `host` may be NULL. */
static Host *if_admitting(const Ranking *ranking, const Host *host)
{
    return host && ranking->verdicts[host->number].standing == ADMITS
               ? &ranking->hosts[host->number]
               : NULL;
}

static void play(Host **winners, int place)
{
    winners[place] = better_of(winners[2 * place], winners[2 * place + 1]);
}

Ranking *ranking_new(Host *hosts, const char *const *unsuitable, int count, const Needs *needs,
                     const char *pool)
{
    Ranking *ranking = g_new(Ranking, 1);
    *ranking = (Ranking){.hosts = hosts,
                         .unsuitable = unsuitable,
                         .count = count,
                         .needs = needs,
                         .pool = pool,
                         .verdicts = g_new0(Verdict, count),
                         .census = census_new(),
                         .winners = g_new0(Host *, 2 * count + 2)};
    for (int i = 0; i < count; i++) {
        ranking->verdicts[i] = verdict_on(ranking, &hosts[i]);
        count_host(&ranking->census, ranking, &hosts[i]);
        ranking->winners[count + i] = if_admitting(ranking, &hosts[i]);
    }
    for (int place = count - 1; place > 0; place--)
        play(ranking->winners, place);
    return ranking;
}

void ranking_free(Ranking *ranking)
{
    census_clear(&ranking->census);
    g_free(ranking->verdicts);
    g_free(ranking->winners);
    g_free(ranking);
}

void ranking_update(Ranking *ranking, const Host *host)
{
    Verdict *verdict = &ranking->verdicts[host->number];
    const Verdict before = *verdict;
    *verdict = verdict_on(ranking, host);
    if (verdict->reason != before.reason) {
        count_reason(&ranking->census, before, -1);
        count_reason(&ranking->census, *verdict, 1);
        ranking->metrics = NULL;
    }

    int place = ranking->count + host->number;
    ranking->winners[place] = if_admitting(ranking, host);
    while ((place /= 2) > 0)
        play(ranking->winners, place);
}

/* The best of the others is the best of those that the host would meet on its way up. */
static Host *best_but(const Ranking *ranking, const Host *host)
{
    Host *best = NULL;
    for (int place = ranking->count + host->number; place > 1; place /= 2)
        best = better_of(best, ranking->winners[place ^ 1]);
    return best;
}

Host *ranking_choose(const Ranking *ranking, HostPreference preference)
{
    if (preference.only)
        return if_admitting(ranking, preference.only);
    if (if_admitting(ranking, preference.preferred))
        return preference.preferred;
    Host *other = preference.avoided ? best_but(ranking, preference.avoided) : NULL;
    return other ? other : ranking->winners[1];
}

/* Sets a member to the counts, unless there are none, and another to their sum. */
static void set_counts(Json *metrics, const char *name, const char *sum_name, GHashTable *counts)
{
    int sum = 0;
    GHashTableIter each;
    void *text = NULL, *count = NULL;
    g_hash_table_iter_init(&each, counts);
    while (g_hash_table_iter_next(&each, &text, &count)) {
        if (!js_member(metrics, name))
            js_set(metrics, name, json_object_new_object());
        js_set_int(js_member(metrics, name), text, GPOINTER_TO_INT(count));
        sum += GPOINTER_TO_INT(count);
    }
    js_set_int(metrics, sum_name, sum);
}

static Json *metrics_of(const Census *census, const char *pool)
{
    Json *metrics =
        js_parse("{\"AllocationTime\":0,\"ClassExhausted\":null,\"ClassFiltered\":null,"
                 "\"CoalescedFailures\":0,\"ConstraintFiltered\":null,\"DimensionExhausted\":null,"
                 "\"NodesAvailable\":{},\"QuotaExhausted\":null,\"ResourcesExhausted\":null,"
                 "\"ScoreMetaData\":null,\"Scores\":null}");
    js_set_string(metrics, "NodePool", pool);
    js_set_int(metrics, "NodesInPool", census->in_pool);
    set_counts(metrics, "NodesAvailable", "NodesEvaluated", census->by_datacenter);
    set_counts(metrics, "ConstraintFiltered", "NodesFiltered", census->filtered);
    set_counts(metrics, "DimensionExhausted", "NodesExhausted", census->exhausted);
    return metrics;
}

Json *ranking_metrics(const Ranking *ranking, const Host *only)
{
    if (!only)
        return metrics_of(&ranking->census, ranking->pool);
    g_auto(Census) census = census_new();
    count_host(&census, ranking, only);
    return metrics_of(&census, ranking->pool);
}

const char *ranking_metrics_text(Ranking *ranking, const Host *only, GStringChunk *texts)
{
    if (ranking->metrics && !only)
        return ranking->metrics;
    g_autoptr(Json) metrics = ranking_metrics(ranking, only);
    const char *text = g_string_chunk_insert_const(texts, js_text(metrics));
    if (!only)
        ranking->metrics = text;
    return text;
}

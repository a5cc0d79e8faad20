#include "base/metrics.h"

#include "base/clock.h"

#include <stdatomic.h>

enum { STATUS_CLASSES = 6 };

static const char *const names[] = {"allocd_cache_hits_total",
                                    "allocd_cache_misses_total",
                                    "allocd_tokens_signed_total",
                                    "allocd_signature_checks_total",
                                    "allocd_waiters",
                                    "allocd_cache_bytes",
                                    "allocd_reply_bytes"};
static const double bounds[] = {0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5};

typedef struct {
    int64_t buckets[G_N_ELEMENTS(bounds) + 1], sum;
    int64_t by_class[STATUS_CLASSES];
} Histogram;

static _Atomic int64_t values[METRIC_COUNT];
static GMutex lock;
static GHashTable *routes; /* to Histogram */
static Histogram database;

void metric_add(Metric metric, int64_t amount)
{
    atomic_fetch_add_explicit(&values[metric], amount, memory_order_relaxed);
}

static void observe(Histogram *histogram, int64_t duration)
{
    size_t bucket = 0;
    while (bucket < G_N_ELEMENTS(bounds) && (double)duration > bounds[bucket] * (double)SECOND)
        bucket++;
    histogram->buckets[bucket]++;
    histogram->sum += duration;
}

void metric_request(const char *route, int status, int64_t duration)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    char *key = (char *)(route && *route ? route : "other");
    if (!routes)
        routes = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    Histogram *histogram = g_hash_table_lookup(routes, key);
    if (!histogram)
        g_hash_table_insert(routes, key, histogram = g_new0(Histogram, 1));
    histogram->by_class[CLAMP(status / 100, 0, STATUS_CLASSES - 1)]++;
    if (duration >= 0)
        observe(histogram, duration);
}

void metric_database_call(int64_t duration)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    observe(&database, duration);
}

static void put(Json *series, double value, const char *format, ...) G_GNUC_PRINTF(3, 4);
static void put(Json *series, double value, const char *format, ...)
{
    va_list rest;
    va_start(rest, format);
    g_autofree char *name = g_strdup_vprintf(format, rest);
    va_end(rest);
    js_set_double(series, name, value);
}

static void put_histogram(Json *series, const char *family, const char *label,
                          const Histogram *histogram)
{
    int64_t count = 0;
    for (size_t i = 0; i <= G_N_ELEMENTS(bounds); i++) {
        g_autofree char *bound =
            i < G_N_ELEMENTS(bounds) ? g_strdup_printf("%g", bounds[i]) : g_strdup("+Inf");
        count += histogram->buckets[i];
        put(series, (double)count, "%s_bucket{%s%sle=\"%s\"}", family, label, *label ? "," : "",
            bound);
    }
    put(series, (double)count, *label ? "%s_count{%s}" : "%s_count%s", family, label);
    put(series, (double)histogram->sum / (double)SECOND, *label ? "%s_sum{%s}" : "%s_sum%s", family,
        label);
}

Json *metrics_take_counters(void)
{
    Json *series = json_object_new_object();
    for (Metric metric = 0; metric < METRIC_WAITERS; metric++)
        js_set_int(series, names[metric], atomic_exchange(&values[metric], 0));

    g_mutex_lock(&lock);
    g_autoptr(GHashTable) taken = g_steal_pointer(&routes);
    const Histogram calls = database;
    database = (Histogram){0};
    g_mutex_unlock(&lock);

    put_histogram(series, "allocd_database_call_seconds", "", &calls);
    g_autoptr(GList) keys = taken ? g_hash_table_get_keys(taken) : NULL;
    for (const GList *key = keys; key; key = key->next) {
        const Histogram *histogram = g_hash_table_lookup(taken, key->data);
        g_autofree char *label = g_strdup_printf("route=\"%s\"", (const char *)key->data);
        put_histogram(series, "allocd_request_seconds", label, histogram);
        for (int class = 0; class < STATUS_CLASSES; class ++)
            if (histogram->by_class[class])
                put(series, (double)histogram->by_class[class],
                    "allocd_requests_total{%s,code=\"%dxx\"}", label, class);
    }
    return series;
}

Json *metrics_gauges(void)
{
    Json *series = json_object_new_object();
    for (Metric metric = METRIC_WAITERS; metric < METRIC_COUNT; metric++)
        js_set_int(series, names[metric], values[metric]);
    return series;
}

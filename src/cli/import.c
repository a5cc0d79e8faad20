#include "ingest/import/import.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/command.h"
#include "db/migrate.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define CLEAR_LINE "\r\033[K"
#define REDRAW_EVERY (100 * MILLISECOND)

/* The line of progress on standard error. It leaves the file's name out, so that it never wraps. */
typedef struct {
    bool on_terminal;
    bool shows_merging;
    int64_t next_redraw;
} Meter;

static void show_progress(const ImportProgress *progress, void *data)
{
    Meter *meter = data;
    if (!meter->on_terminal ||
        (progress->merging == meter->shows_merging && clock_steady() < meter->next_redraw))
        return;
    meter->shows_merging = progress->merging;
    meter->next_redraw = clock_steady() + REDRAW_EVERY;

    g_autofree char *bytes = g_format_size((guint64)progress->bytes);
    (void)fprintf(stderr, CLEAR_LINE "%s: %" PRId64 " records, %s",
                  progress->merging ? "Merging" : "Reading", progress->records, bytes);
    if (progress->merging)
        (void)fprintf(stderr, " (%d%%)", progress->percent_merged);
    else if (progress->size > 0)
        (void)fprintf(stderr, " (%" PRId64 "%%)", MIN(100 * progress->bytes / progress->size, 100));
}

static void describe_counts(GString *out, const char *noun, const MergeCounts *counts)
{
    const int64_t total = counts->added + counts->updated + counts->unchanged + counts->native;
    if (total == 0)
        return;
    g_string_append_printf(
        out, "%s%" PRId64 " %s%s (%" PRId64 " added, %" PRId64 " updated, %" PRId64 " unchanged",
        out->len ? ", " : "", total, noun, total == 1 ? "" : "s", counts->added, counts->updated,
        counts->unchanged);
    if (counts->native)
        g_string_append_printf(out, ", %" PRId64 " run by allocd and left alone", counts->native);
    g_string_append_c(out, ')');
}

static void print_result(const char *name, const IngestResult *result)
{
    g_autoptr(GString) line = g_string_new(NULL);
    describe_counts(line, "allocation", &result->allocs);
    describe_counts(line, "service", &result->services);
    if (line->len == 0)
        g_string_append(line, "no allocations or services");
    if (result->skipped_events)
        g_string_append_printf(line, "; skipped %" PRId64 " %s", result->skipped_events,
                               result->skipped_events == 1 ? "event of another topic"
                                                           : "events of other topics");
    printf("%s: %s\n", name, line->str);
    (void)fflush(stdout);
}

/* Quoted if it has characters that a terminal would act on. */
static char *display_name(const char *path)
{
    if (g_str_equal(path, "-"))
        return g_strdup("standard input");
    g_autofree char *quoted = text_quote(path);
    return strchr(quoted, '\\') ? g_steal_pointer(&quoted) : g_strdup(path);
}

static bool import_and_report(Db *db, const char *path, GError **error)
{
    Meter meter = {.on_terminal = isatty(STDERR_FILENO)};
    IngestResult result;
    const bool imported = import_file(db, path, show_progress, &meter, &result, error);
    if (meter.on_terminal)
        (void)fputs(CLEAR_LINE, stderr);

    g_autofree char *name = display_name(path);
    if (!imported)
        return fail_within(error, "%s", name);
    print_result(name, &result);
    return true;
}

/* Tries every file, whatever becomes of the others. */
static bool import_each(Db *db, const char *const *paths, GError **error)
{
    int files = 0, failed = 0;
    for (; paths[files]; files++) {
        g_autoptr(GError) failure = NULL;
        if (!import_and_report(db, paths[files], &failure)) {
            (void)fprintf(stderr, "%s: %s\n", g_get_prgname(), failure->message);
            failed++;
        }
    }
    return !failed || fail(error, ERR_INVALID, "%d of %d files failed", failed, files);
}

static bool import(const Settings *settings, GError **error)
{
    const char *const *paths = settings_operands(settings);
    if (!*paths)
        return fail_usage(error, "name a file to import, or - for standard input");

    g_autoptr(Db) db = db_new((DbOptions){.address = settings_text(settings, "database"),
                                          .application = "allocd import",
                                          .check = schema_check});
    if (!db_connect(db, error))
        return false;
    return paths[1] ? import_each(db, paths, error) : import_and_report(db, paths[0], error);
}

const Command import_command = {
    .usage = {.name = "import",
              .operands = "FILE...",
              .summary = "Load allocations as Nomad prints them; - is standard input",
              .settings = (const Setting[]){DATABASE_SETTING, {0}}},
    .run = import,
};

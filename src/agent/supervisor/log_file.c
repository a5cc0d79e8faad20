#include "agent/supervisor/log_file.h"

#include "base/os/safe_path.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

struct LogFile {
    Fd directory, file;
    char *name_prefix;
    int64_t number, size, most_files, most_bytes;
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

static int compare_numbers(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

GArray *log_file_numbers(Fd directory, const char *name_prefix)
{
    GArray *numbers = g_array_new(FALSE, FALSE, sizeof(int64_t));
    g_autoptr(DIR) entries = fdopendir(safe_path_open(directory, ".", O_RDONLY | O_DIRECTORY, 0));
    int64_t number = 0;
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (g_str_has_prefix(entry->d_name, name_prefix) &&
            g_ascii_string_to_signed(entry->d_name + strlen(name_prefix), 10, 0, INT64_MAX / 2,
                                     &number, NULL))
            g_array_append_val(numbers, number);
    g_array_sort(numbers, compare_numbers);
    return numbers;
}

static char *name_of(const LogFile *log, int64_t number)
{
    return g_strdup_printf("%s%" PRId64, log->name_prefix, number);
}

/* Opens the file of the current number. A link, or anything else that the task has put under that
 * name, is replaced. False for a directory, which cannot be. */
static bool try_number(LogFile *log)
{
    g_autofree char *name = name_of(log, log->number);
    struct stat status = {0};
    g_auto(Fd) file = safe_path_open(log->directory, name, O_WRONLY | O_APPEND | O_CREAT, 0644);
    if (file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1) {
        log->file = fd_steal(&file);
        log->size = status.st_size;
        return true;
    }
    if (unlinkat(log->directory, name, 0) != 0 && errno == EISDIR)
        return false;
    log->file = safe_path_open(log->directory, name, O_WRONLY | O_APPEND | O_CREAT | O_EXCL, 0644);
    log->size = 0;
    return true;
}

static void open_current(LogFile *log)
{
    while (!try_number(log))
        log->number++;
}

/* More than one file may be too old at once, since numbers can be skipped. */
static void remove_old_files(const LogFile *log)
{
    g_autoptr(GArray) numbers = log_file_numbers(log->directory, log->name_prefix);
    for (guint i = 0; i < numbers->len; i++) {
        const int64_t number = g_array_index(numbers, int64_t, i);
        g_autofree char *name = name_of(log, number);
        if (number <= log->number - log->most_files)
            unlinkat(log->directory, name, 0);
    }
}

static void rotate(LogFile *log)
{
    G_GNUC_UNUSED g_auto(Fd) full = fd_steal(&log->file);
    log->number++;
    open_current(log);
    remove_old_files(log);
}

LogFile *log_file_open(const LogSpec *spec, const char *stream, GError **error)
{
    g_auto(Fd) root = open(spec->alloc_directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    const Fd directory = root < 0 ? -1 : safe_path_make_directory(root, "alloc/logs", 0755, NULL);
    if (directory < 0) {
        fail_errno(error, "cannot open alloc/logs");
        return NULL;
    }
    LogFile *log = g_new(LogFile, 1);
    *log = (LogFile){.directory = directory,
                     .name_prefix = g_strconcat(spec->task_name, ".", stream, ".", NULL),
                     .most_files = spec->max_files,
                     .most_bytes = spec->max_bytes};
    g_autoptr(GArray) numbers = log_file_numbers(directory, log->name_prefix);
    log->number = numbers->len ? g_array_index(numbers, int64_t, numbers->len - 1) : 0;
    open_current(log);
    return log;
}

/* How much of the bytes goes into the current file: whole lines, where the end of one is near. */
static size_t share(const LogFile *log, const char *bytes, size_t size)
{
    const size_t room = (size_t)MAX(log->most_bytes - log->size, 0);
    const char *line_end = size > room ? memrchr(bytes, '\n', room) : NULL;
    return line_end ? (size_t)(line_end + 1 - bytes) : MIN(size, room);
}

void log_file_write(LogFile *log, const char *bytes, size_t size)
{
    if (log->file < 0)
        open_current(log);
    while (size > 0) {
        const size_t part = share(log, bytes, size);
        if (!fd_write_all(log->file, bytes, part) && log->file >= 0)
            return;
        log->size += (int64_t)part;
        bytes += part;
        if ((size -= part) > 0)
            rotate(log);
    }
}

void log_file_close(LogFile *log)
{
    G_GNUC_UNUSED g_auto(Fd) directory = log->directory;
    G_GNUC_UNUSED g_auto(Fd) file = log->file;
    g_free(log->name_prefix);
    g_free(log);
}

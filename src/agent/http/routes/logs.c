/* Reading a task's log, across its rotated files. */
#include "agent/http/file_reader.h"
#include "agent/http/routes/routes.h"
#include "agent/supervisor/log_file.h"
#include "base/os/safe_path.h"
#include "base/text.h"

#include <inttypes.h>

typedef struct {
    Fd root;
    char *name_prefix;
    bool is_plain, follows;
    int64_t number; /* of the reader's file */
    FileReader reader;
} Tail;

static void free_tail(void *data)
{
    Tail *tail = data;
    close(tail->root);
    file_reader_clear(&tail->reader);
    g_free(tail->name_prefix);
    g_free(tail);
}

static GArray *list_numbers(const Tail *tail)
{
    g_auto(Fd) directory = safe_path_open(tail->root, "alloc/logs", O_RDONLY | O_DIRECTORY, 0);
    return log_file_numbers(directory, tail->name_prefix);
}

/* Opens the log file of that number, and gives its size. It follows no link, since `read-logs` is
 * not the right to read other files. */
static int64_t open_log(Tail *tail, int64_t number)
{
    g_autofree char *path = g_strdup_printf("alloc/logs/%s%" PRId64, tail->name_prefix, number);
    g_auto(Fd) file = safe_path_open(tail->root, path, O_RDONLY, 0);
    struct stat status;
    const bool is_log = file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode);
    file_reader_clear(&tail->reader);
    tail->number = number;
    tail->reader =
        (FileReader){is_log ? fd_steal(&file) : -1, 0, tail->is_plain ? NULL : g_strdup(path)};
    return is_log ? status.st_size : 0;
}

static Flow read_chunk(Tail *tail, GString *out)
{
    return tail->reader.file < 0 ? FLOW_END : file_reader_read(&tail->reader, INT64_MAX, out);
}

static Flow read_more(void *data, GString *out)
{
    Tail *tail = data;
    Flow flow = read_chunk(tail, out);
    if (flow != FLOW_END)
        return flow;

    /* A file is complete only once the next one exists, so it is read once more before moving on.
     */
    g_autoptr(GArray) numbers = list_numbers(tail);
    for (guint i = 0; i < numbers->len; i++) {
        if (g_array_index(numbers, int64_t, i) <= tail->number)
            continue;
        if ((flow = read_chunk(tail, out)) == FLOW_END)
            open_log(tail, g_array_index(numbers, int64_t, i));
        return flow == FLOW_END ? FLOW_MORE : flow;
    }
    struct stat root;
    return tail->follows && fstat(tail->root, &root) == 0 && root.st_nlink > 0 ? FLOW_IDLE
                                                                               : FLOW_END;
}

static bool seek(Tail *tail, const GArray *numbers, const Request *request, GError **error)
{
    g_autofree int64_t *sizes = g_new(int64_t, numbers->len);
    int64_t total = 0, start = 0;
    for (guint i = 0; i < numbers->len; i++)
        total += sizes[i] = open_log(tail, g_array_index(numbers, int64_t, i));
    if (!file_reader_start(request, total, &start, error))
        return false;

    /* In Nomad, offset 0 from the end means the whole of the newest file, which is open now.
     * `alloc logs -f` relies on that. */
    if (start == total && file_reader_is_from_end(request))
        return true;

    guint first = 0;
    start = MIN(start, total);
    while (first + 1 < numbers->len && start >= sizes[first])
        start -= sizes[first++];
    open_log(tail, g_array_index(numbers, int64_t, first));
    tail->reader.offset = start;
    return true;
}

bool serve_logs(AgentRequest *request, GError **error)
{
    const char *task = request_text(request->http, "task", NULL);
    const char *type = request_text(request->http, "type", "");
    if (!task)
        return fail(error, ERR_INVALID, "must provide task name");
    if (!g_str_equal(type, "stdout") && !g_str_equal(type, "stderr"))
        return fail(error, ERR_INVALID, "must provide log type (stdout/stderr)");
    const Fd root = agent_request_open_directory(request, task, error);
    if (root < 0)
        return false;

    Tail *tail = g_new(Tail, 1);
    *tail = (Tail){root, g_strconcat(task, ".", type, ".", NULL), .reader = {-1}};
    request->stream = (Stream){read_more, free_tail, tail};
    if (!request_bool(request->http, "plain", &tail->is_plain, error) ||
        !request_bool(request->http, "follow", &tail->follows, error))
        return false;
    request->stream.has_heartbeat = !tail->is_plain;
    request->content_type = tail->is_plain ? "text/plain; charset=utf-8" : "application/json";

    g_autoptr(GArray) numbers = list_numbers(tail);
    g_autofree char *excerpt = text_excerpt(task);
    if (!numbers->len)
        return fail(error, ERR_NOT_FOUND, "log entry for task %s and log type \"%s\" not found",
                    excerpt, type);
    return seek(tail, numbers, request->http, error);
}

#include "agent/supervisor/control.h"

#include "agent/core/data_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define ORDERS ".orders"
#define EVENTS ".events"
#define STATUS ".status"

enum { REPEAT_MILLISECONDS = 1000 };

static Fd open_fifo(const char *path_prefix, const char *suffix, int access)
{
    g_autofree char *path = g_strconcat(path_prefix, suffix, NULL);
    if (access == O_RDWR && mkfifo(path, 0600) != 0 && errno != EEXIST)
        return -1;
    return open(path, access | O_NONBLOCK | O_CLOEXEC);
}

Launch *supervisor_launch(const LaunchSpec *spec, GError **error)
{
    g_auto(Fd) file = memfd_create("launch-spec", MFD_CLOEXEC);
    g_autoptr(Json) json = launch_spec_encode(spec);
    const char *text = js_text(json);
    if (file < 0 || !fd_write_all(file, text, strlen(text))) {
        fail_errno(error, "cannot write the supervisor's launch spec");
        return NULL;
    }
    /* /proc/self/exe is the agent's own build, even after an upgrade has replaced the file. */
    Launch *launch = launch_new("/proc/self/exe", "allocd", "supervise", NULL);
    launch->has_title = true;
    launch->passed = fd_steal(&file);
    g_strfreev(launch->environment);
    launch->environment = g_new0(char *, 1);
    return launch;
}

pid_t supervisor_start(const char *path_prefix, LaunchSpec *spec, Fd *events, GError **error)
{
    g_auto(Fd) earlier = supervisor_open_events(path_prefix);
    if (supervisor_is_alive(earlier)) {
        supervisor_order(path_prefix, ORDER_STOP, 0);
        fail(error, ERR_UNAVAILABLE, "an earlier copy of the task is still running");
        return 0;
    }
    g_free(spec->status_file);
    spec->status_file = g_strconcat(path_prefix, STATUS, NULL);
    g_autoptr(Launch) launch = supervisor_launch(spec, error);
    if (!launch)
        return 0;

    G_GNUC_UNUSED g_auto(Fd) passed = launch->passed;
    g_auto(Fd) input = launch->input = open_fifo(path_prefix, ORDERS, O_RDWR);
    g_auto(Fd) output = launch->output = open_fifo(path_prefix, EVENTS, O_RDWR);
    g_auto(Fd) errors = launch->errors = open("/dev/null", O_WRONLY | O_CLOEXEC);
    g_auto(Fd) reader = supervisor_open_events(path_prefix);
    if (input < 0 || output < 0 || errors < 0 || reader < 0) {
        fail_errno(error, "cannot make the supervisor's FIFOs");
        return 0;
    }
    launch->directory = "/";
    const pid_t child = process_start(launch, 0, error);
    if (child)
        *events = fd_steal(&reader);
    return child;
}

Fd supervisor_open_events(const char *path_prefix)
{
    return open_fifo(path_prefix, EVENTS, O_RDONLY);
}

/* An empty FIFO gives EAGAIN while it has a writer, and end of file once it has none. */
bool supervisor_is_alive(Fd events)
{
    char bytes[16];
    ssize_t size = 0;
    while (events >= 0 && (size = read(events, bytes, sizeof bytes)) > 0)
        continue;
    return size < 0;
}

SupervisorStatus supervisor_read_status(const char *path_prefix, int64_t run)
{
    g_autofree char *path = g_strconcat(path_prefix, STATUS, NULL);
    g_autoptr(Json) json = state_read(path, NULL);
    SupervisorStatus status = supervisor_status_decode(json);
    if (status.run != run)
        supervisor_status_clear(&status);
    return status;
}

/* It tests the FIFO of orders, which opens for writing only while it has a reader. Reading the
 * other would take events from whoever follows the task. */
pid_t supervisor_find(const char *path_prefix, int64_t run)
{
    g_auto(Fd) orders = open_fifo(path_prefix, ORDERS, O_WRONLY);
    g_auto(SupervisorStatus) status = supervisor_read_status(path_prefix, run);
    return orders >= 0 && !status.finished_at ? status.pid : 0;
}

LaunchSpec *supervisor_read_spec(const char *path_prefix, int64_t run)
{
    const pid_t pid = supervisor_find(path_prefix, run);
    g_autoptr(Json) json = pid ? supervisor_read_descriptor(pid, SUPERVISOR_SPEC_FD) : NULL;
    g_autoptr(LaunchSpec) spec = launch_spec_decode(json);
    return spec && spec->run == run ? g_steal_pointer(&spec) : NULL;
}

bool supervisor_order(const char *path_prefix, Order order, int detail)
{
    g_auto(Fd) orders = open_fifo(path_prefix, ORDERS, O_WRONLY);
    if (orders < 0)
        return errno == ENXIO;
    return fd_write_all(orders, (unsigned char[]){order, (unsigned char)detail}, 2);
}

static void add_path_prefixes(const char *directory, GPtrArray *prefixes)
{
    g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));)
        if (g_str_has_suffix(name, EVENTS))
            g_ptr_array_add(prefixes, g_strdup_printf("%s/%.*s", directory,
                                                      (int)(strlen(name) - strlen(EVENTS)), name));
}

/* The order is repeated, since the first may not have been written. */
static void await_end(const char *path_prefix)
{
    g_auto(Fd) events = supervisor_open_events(path_prefix);
    while (supervisor_is_alive(events))
        if (poll(&(struct pollfd){events, POLLIN}, 1, REPEAT_MILLISECONDS) == 0)
            supervisor_order(path_prefix, ORDER_INTERRUPT, 0);
}

void supervisor_interrupt_all(char *const *directories)
{
    g_autoptr(GPtrArray) prefixes = g_ptr_array_new_with_free_func(g_free);
    for (; *directories; directories++)
        add_path_prefixes(*directories, prefixes);
    for (guint i = 0; i < prefixes->len; i++)
        supervisor_order(prefixes->pdata[i], ORDER_INTERRUPT, 0);
    for (guint i = 0; i < prefixes->len; i++)
        await_end(prefixes->pdata[i]);
}

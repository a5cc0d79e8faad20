#include "agent/drivers/driver.h"

#include "agent/data_dir.h"
#include "base/os/process_table.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define ORDERS ".orders"
#define EVENTS ".events"
#define STATUS ".status"

enum { REPEAT_MILLISECONDS = 1000 };

struct Driver {
    uv_poll_t poll;
    Fd events; /* -1 if no supervisor ever lived */
    bool alive;
    pid_t child; /* 0 if an earlier agent started it */
    DriverCallback changed;
    void *data;
};

static Fd open_fifo(const char *stem, const char *suffix, int access)
{
    g_autofree char *path = g_strconcat(stem, suffix, NULL);
    if (access == O_RDWR && mkfifo(path, 0600) != 0 && errno != EEXIST)
        return -1;
    return open(path, access | O_NONBLOCK | O_CLOEXEC);
}

/* Empties it. A FIFO reads as ended just when it has no writer. */
static bool has_writer(Fd events)
{
    char bytes[16];
    ssize_t size = 0;
    while (events >= 0 && (size = read(events, bytes, sizeof bytes)) > 0)
        continue;
    return size < 0;
}

static void on_readable(uv_poll_t *poll, G_GNUC_UNUSED int status, G_GNUC_UNUSED int events)
{
    Driver *driver = poll->data;
    driver->alive = has_writer(driver->events);
    if (!driver->alive)
        uv_poll_stop(poll);
    if (!driver->alive && driver->child)
        waitpid(driver->child, NULL, 0);
    driver->changed(driver->data);
}

static Driver *follow(uv_loop_t *loop, Fd events, bool alive, DriverCallback changed, void *data)
{
    Driver *driver = g_new(Driver, 1);
    *driver = (Driver){.events = events, .alive = alive, .changed = changed, .data = data};
    if (events >= 0) {
        uv_poll_init(loop, &driver->poll, events);
        driver->poll.data = driver;
    }
    if (alive)
        uv_poll_start(&driver->poll, UV_READABLE | UV_DISCONNECT, on_readable);
    return driver;
}

Driver *driver_attach(uv_loop_t *loop, const char *stem, DriverCallback changed, void *data)
{
    const Fd events = open_fifo(stem, EVENTS, O_RDONLY);
    return follow(loop, events, has_writer(events), changed, data);
}

Driver *driver_launch(uv_loop_t *loop, const char *stem, Json *brief, DriverCallback changed,
                      void *data, GError **error)
{
    g_auto(Fd) earlier = open_fifo(stem, EVENTS, O_RDONLY);
    if (has_writer(earlier)) {
        driver_order(stem, ORDER_STOP, 0);
        fail(error, ERR_UNAVAILABLE, "an earlier copy of the task is still running");
        return NULL;
    }
    g_autofree char *status = g_strconcat(stem, STATUS, NULL);
    js_set_string(brief, "StatusFile", status);
    g_autoptr(Launch) launch = supervisor_launch(brief, error);
    if (!launch)
        return NULL;

    G_GNUC_UNUSED g_auto(Fd) passed = launch->passed;
    g_auto(Fd) input = launch->input = open_fifo(stem, ORDERS, O_RDWR);
    g_auto(Fd) output = launch->output = open_fifo(stem, EVENTS, O_RDWR);
    g_auto(Fd) errors = launch->errors = open("/dev/null", O_WRONLY | O_CLOEXEC);
    g_auto(Fd) events = open_fifo(stem, EVENTS, O_RDONLY);
    if (input < 0 || output < 0 || errors < 0 || events < 0) {
        fail_errno(error, "cannot make the supervisor's FIFOs");
        return NULL;
    }
    launch->directory = "/";
    const pid_t child = process_start(launch, 0, error);
    if (!child)
        return NULL;
    Driver *driver = follow(loop, fd_steal(&events), true, changed, data);
    driver->child = child;
    return driver;
}

static void on_closed(uv_handle_t *poll)
{
    Driver *driver = poll->data;
    close(driver->events);
    g_free(driver);
}

void driver_free(Driver *driver)
{
    if (driver->events >= 0)
        uv_close((uv_handle_t *)&driver->poll, on_closed);
    else
        g_free(driver);
}

bool driver_is_alive(const Driver *driver)
{
    return driver->alive;
}

Json *driver_status(const char *stem, int64_t run)
{
    g_autofree char *path = g_strconcat(stem, STATUS, NULL);
    g_autoptr(Json) status = state_read(path, NULL);
    return js_int(status, "Run") == run ? g_steal_pointer(&status) : NULL;
}

bool driver_order(const char *stem, Order order, int detail)
{
    g_auto(Fd) orders = open_fifo(stem, ORDERS, O_WRONLY);
    if (orders < 0)
        return errno == ENXIO;
    return fd_write_all(orders, (unsigned char[]){order, (unsigned char)detail}, 2);
}

void driver_find_stems(const char *directory, GPtrArray *stems)
{
    g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));)
        if (g_str_has_suffix(name, EVENTS))
            g_ptr_array_add(stems, g_strdup_printf("%s/%.*s", directory,
                                                   (int)(strlen(name) - strlen(EVENTS)), name));
}

void driver_await_end(const char *stem)
{
    g_auto(Fd) events = open_fifo(stem, EVENTS, O_RDONLY);
    while (has_writer(events))
        if (poll(&(struct pollfd){events, POLLIN}, 1, REPEAT_MILLISECONDS) == 0)
            driver_order(stem, ORDER_INTERRUPT, 0);
}

/* False if there was none. */
static bool kill_marked(const char *const *variables)
{
    bool found = false;
    g_autoptr(GArray) table = process_table_read();
    for (guint i = 0; i < table->len; i++) {
        const pid_t pid = g_array_index(table, ProcessInfo, i).pid;
        found |= process_has_environment(pid, variables) && kill(pid, SIGKILL) == 0;
    }
    return found;
}

/* One may fork between being listed and being killed. */
void driver_kill_strays(const char *alloc_id, const char *task)
{
    enum { MOST_ROUNDS = 20 };
    g_autofree char *id = g_strconcat("NOMAD_ALLOC_ID=", alloc_id, NULL);
    g_autofree char *name = g_strconcat("NOMAD_TASK_NAME=", task, NULL);
    for (int round = 0; round < MOST_ROUNDS; round++)
        if (!kill_marked((const char *[]){id, name, NULL}))
            return;
}

#include "agent/drivers/driver.h"

#include "base/clock.h"
#include "base/text.h"

extern const Driver raw_exec_driver;

const Driver *const drivers[] = {&raw_exec_driver, NULL};

const Driver *driver_of_task(const Json *task, GError **error)
{
    const char *name = js_string(task, "Driver");
    for (const Driver *const *driver = drivers; *driver; driver++)
        if (g_str_equal((*driver)->name, name))
            return *driver;
    g_autofree char *excerpt = text_excerpt(name);
    fail(error, ERR_INVALID, "this node has no driver %s", excerpt);
    return NULL;
}

void drivers_fingerprint(Json *node)
{
    g_autofree char *now = clock_format(clock_now());
    Json *all = js_set(node, "Drivers", json_object_new_object());
    for (const Driver *const *driver = drivers; *driver; driver++) {
        const DriverHealth health = (*driver)->fingerprint();
        g_autofree char *attribute = g_strconcat("driver.", (*driver)->name, NULL);
        Json *info = js_set(all, (*driver)->name, json_object_new_object());
        Json *attributes = js_set(info, "Attributes", json_object_new_object());
        js_set_bool(info, "Detected", health.is_detected);
        js_set_bool(info, "Healthy", health.is_healthy);
        js_set_string(info, "HealthDescription", health.description);
        js_set_string(info, "UpdateTime", now);
        if (health.is_detected) {
            js_set_string(attributes, attribute, "true");
            js_set_string(js_member(node, "Attributes"), attribute, "1");
        }
    }
}

TaskRun *task_run_new(const Driver *driver, const char *alloc_id, const char *task_name,
                      const char *path_prefix, int64_t number)
{
    TaskRun *run = g_atomic_rc_box_new(TaskRun);
    *run =
        (TaskRun){driver, g_strdup(alloc_id), g_strdup(task_name), g_strdup(path_prefix), number};
    return run;
}

TaskRun *task_run_ref(TaskRun *run)
{
    return g_atomic_rc_box_acquire(run);
}

static void clear_run(void *data)
{
    TaskRun *run = data;
    g_free(run->alloc_id);
    g_free(run->task_name);
    g_free(run->path_prefix);
}

void task_run_unref(TaskRun *run)
{
    g_atomic_rc_box_release_full(run, clear_run);
}

#include "agent/dirs/alloc_dir.h"

#include "agent/dirs/alloc_state.h"
#include "agent/dirs/secrets_dir.h"
#include "model/job/job.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

typedef struct {
    const char *path;
    mode_t mode;
} Part;

static bool build(Fd root, const Part *parts, const Account *owner, GError **error)
{
    for (const Part *part = parts; part->path; part++) {
        g_auto(Fd) made = safe_path_make_directory(root, part->path, part->mode, owner);
        /* A data migration may have made the directory already, for another user. */
        if (made < 0 || (owner && fchown(made, owner->uid, owner->gid) != 0))
            return fail_errno(error, "cannot make the directory %s", part->path);
    }
    return true;
}

bool alloc_dir_build(const char *directory, GError **error)
{
    /* Tasks of any user share alloc/. The sticky bit keeps them from moving the logs. */
    static const Part parts[] = {
        {"alloc", 01777}, {"alloc/data", 0777}, {"alloc/logs", 0755}, {"alloc/tmp", 01777}, {0}};
    g_auto(Fd) root = mkdir(directory, 0700) == 0 || errno == EEXIST
                          ? open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                          : -1;
    if (root < 0 || fchmod(root, 0700) != 0)
        return fail_errno(error, "cannot make %s", directory);
    return build(root, parts, NULL, error);
}

Fd alloc_dir_build_task(const char *directory, const char *task, const Account *owner,
                        GError **error)
{
    static const Part parts[] = {{"local", 0755}, {"tmp", 01777}, {0}};
    g_auto(Fd) root = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_auto(Fd) own = root < 0 ? -1 : safe_path_make_directory(root, task, 0700, owner);
    if (own < 0 || (owner && fchown(own, owner->uid, owner->gid) != 0) || fchmod(own, 0700) != 0) {
        fail_errno(error, "cannot make the task's directory");
        return -1;
    }
    return build(own, parts, owner, error) ? fd_steal(&own) : -1;
}

/* The directory is first moved into the private state, where no task can swap a part of it for a
 * link during the removal. */
bool alloc_dir_remove(const char *directory, const char *state, GError **error)
{
    g_autofree char *trash = g_build_filename(state, "refuse", NULL);
    secrets_dir_unmount_all(directory);
    alloc_state_invalidate(state);
    return (rename(directory, trash) == 0 || file_remove_tree(directory, error)) &&
           file_remove_tree(state, error);
}

void alloc_dir_wipe_secrets(const char *directory, const char *state)
{
    g_autoptr(Json) record = alloc_state_read_record(state);
    secrets_dir_unmount_all(directory);
    JS_EACH_ITEM (js_member(alloc_group(record), "Tasks"), task)
        secrets_dir_wipe(directory, task.value);
}

char **alloc_dir_data_roots(const Json *group)
{
    const Json *tasks = js_member(group, "Tasks");
    char **roots = g_new0(char *, js_length(tasks) + 2);
    roots[0] = g_strdup("alloc/data");
    JS_EACH_ITEM (tasks, task)
        roots[task.position + 1] = g_build_filename(js_string(task.value, "Name"), "local", NULL);
    return roots;
}

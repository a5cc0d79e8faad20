#include "agent/core/data_dir.h"

#include "base/json/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

enum { STATE_FORMAT = 1, MAX_STATE_BYTES = 256 << 20, SECTOR_BYTES = 512 };

static Secret *state_text(Json *content)
{
    return g_strdup_printf("{\"Format\":%d,\"Content\":%s}\n", STATE_FORMAT, js_text(content));
}

bool state_write(const char *path, Json *content, GError **error)
{
    g_autoptr(Secret) text = state_text(content);
    return file_replace(path, text, 0600, error);
}

/* A disk writes one sector whole, so only text that fits in one may be written in place. */
bool state_overwrite(const char *path, Json *content)
{
    g_autoptr(Secret) text = state_text(content);
    g_autoptr(Secret) padded = g_strdup_printf("%-*s", SECTOR_BYTES, text);
    g_auto(Fd) file = open(path, O_WRONLY | O_CLOEXEC);
    if (file < 0 || strlen(padded) != SECTOR_BYTES || lseek(file, 0, SEEK_END) != SECTOR_BYTES)
        return file_replace(path, padded, 0600, NULL);
    return pwrite(file, padded, SECTOR_BYTES, 0) == SECTOR_BYTES && fdatasync(file) == 0;
}

Json *state_read(const char *path, GError **error)
{
    if (access(path, F_OK) != 0 && errno == ENOENT) {
        fail(error, ERR_NOT_FOUND, "%s is missing", path);
        return NULL;
    }
    g_autoptr(Secret) text = file_read_text(path, MAX_STATE_BYTES, error);
    if (!text)
        return NULL;
    g_autoptr(GString) checked = g_string_new(NULL);
    g_autoptr(Json) file =
        js_check(text, strlen(text), checked, NULL, NULL) ? js_parse(text) : NULL;
    if (js_int(file, "Format") == STATE_FORMAT && js_is_object(js_member(file, "Content")))
        return json_object_get(js_member(file, "Content"));
    fail(error, ERR_CONFLICT, "%s %s", path,
         js_int(file, "Format") > STATE_FORMAT ? "is from a newer allocd" : "is damaged");
    return NULL;
}

static bool load_identity(DataDir *data_dir, GError **error)
{
    g_autofree char *path = g_build_filename(data_dir->state, "node.json", NULL);
    if (!g_file_test(path, G_FILE_TEST_EXISTS)) {
        g_autoptr(Json) made = json_object_new_object();
        const Id id = id_random(), secret = id_random();
        js_set_string(made, "ID", id.text);
        js_set_string(made, "SecretID", secret.text);
        if (!state_write(path, made, error))
            return false;
    }
    g_autoptr(Json) node = state_read(path, error);
    data_dir->node_secret = g_strdup(js_string(node, "SecretID"));
    return node && (id_parse(js_string(node, "ID"), &data_dir->node_id, error) ||
                    fail_within(error, "%s", path));
}

/* A task that runs as another user must be able to pass through the root and alloc/. */
static bool make_directories(DataDir *data_dir, const char *directory, GError **error)
{
    g_autofree char *root =
        g_mkdir_with_parents(directory, 0711) == 0 ? realpath(directory, NULL) : NULL;
    if (!root)
        return fail_errno(error, "cannot use the directory %s", directory);
    data_dir->state = g_build_filename(root, "state", NULL);
    data_dir->allocs = g_build_filename(root, "alloc", NULL);
    return (g_mkdir_with_parents(data_dir->state, 0700) == 0 && chmod(data_dir->state, 0700) == 0 &&
            g_mkdir_with_parents(data_dir->allocs, 0711) == 0 &&
            chmod(data_dir->allocs, 0711) == 0 &&
            (data_dir->lock = open(data_dir->state, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) >= 0) ||
           fail_errno(error, "cannot use the directory %s", directory);
}

DataDir *data_dir_open(const char *directory, GError **error)
{
    g_autoptr(DataDir) data_dir = g_new(DataDir, 1);
    *data_dir = (DataDir){.lock = -1};
    if (!make_directories(data_dir, directory, error))
        return NULL;
    if (flock(data_dir->lock, LOCK_EX | LOCK_NB) != 0) {
        fail(error, ERR_CONFLICT, "another agent is running in %s; give each its own --dir",
             directory);
        return NULL;
    }
    return load_identity(data_dir, error) ? g_steal_pointer(&data_dir) : NULL;
}

void data_dir_close(DataDir *data_dir)
{
    G_GNUC_UNUSED g_auto(Fd) lock = data_dir->lock;
    g_free(data_dir->state);
    g_free(data_dir->allocs);
    secret_free(data_dir->node_secret);
    g_free(data_dir);
}

char **data_dir_list_allocations(const DataDir *data_dir)
{
    g_autoptr(GStrvBuilder) ids = g_strv_builder_new();
    g_autoptr(GDir) directory = g_dir_open(data_dir->state, 0, NULL);
    for (const char *name; directory && (name = g_dir_read_name(directory));)
        if (id_parse(name, &(Id){0}, NULL))
            g_strv_builder_add(ids, name);
    return g_strv_builder_end(ids);
}

#include "agent/dirs/alloc_state.h"

#include <errno.h>

#define RECORD_FILE "allocation.json"
#define PROGRESS_FILE "progress.json"
#define TOKENS_FILE "identities.json"

static bool has_file(const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    return access(path, F_OK) == 0;
}

static Json *read_file(const char *directory, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    return state_read(path, error);
}

static bool write_file(const char *directory, const char *name, Json *content, GError **error)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    return state_write(path, content, error);
}

static bool make_directory(const char *directory, GError **error)
{
    return g_mkdir_with_parents(directory, 0700) == 0 ||
           fail_errno(error, "cannot make %s", directory);
}

static void free_state(void *data)
{
    AllocState *state = data;
    json_object_put(state->record);
    json_object_put(state->progress);
    json_object_put(state->tokens);
    g_free(state);
}

static bool read_state(const char *directory, AllocState *state, GError **error)
{
    if (!has_file(directory, RECORD_FILE) || !has_file(directory, PROGRESS_FILE))
        return true;
    state->tokens = read_file(directory, TOKENS_FILE, NULL);
    return (state->record = read_file(directory, RECORD_FILE, error)) &&
           (state->progress = read_file(directory, PROGRESS_FILE, error));
}

GPtrArray *alloc_state_read_all(const DataDir *data_dir, GError **error)
{
    g_autoptr(GPtrArray) states = g_ptr_array_new_with_free_func(free_state);
    g_auto(GStrv) ids = data_dir_list_allocations(data_dir);
    for (char **id = ids; *id; id++) {
        g_autofree char *directory = g_build_filename(data_dir->state, *id, NULL);
        AllocState *state = g_new0(AllocState, 1);
        g_strlcpy(state->id.text, *id, sizeof state->id.text);
        g_ptr_array_add(states, state);
        if (!read_state(directory, state, error))
            return NULL;
    }
    return g_steal_pointer(&states);
}

Json *alloc_state_read_record(const char *directory)
{
    return read_file(directory, RECORD_FILE, NULL);
}

bool alloc_state_write(const char *directory, Json *record, Json *progress, GError **error)
{
    if (record &&
        !(make_directory(directory, error) && write_file(directory, RECORD_FILE, record, error)))
        return false;
    return write_file(directory, PROGRESS_FILE, progress, error);
}

bool alloc_state_write_tokens(const char *directory, Json *tokens, GError **error)
{
    if (tokens)
        return make_directory(directory, error) &&
               write_file(directory, TOKENS_FILE, tokens, error);
    g_autofree char *path = g_build_filename(directory, TOKENS_FILE, NULL);
    return unlink(path) == 0 || errno == ENOENT || fail_errno(error, "cannot delete %s", path);
}

void alloc_state_invalidate(const char *directory)
{
    g_autofree char *path = g_build_filename(directory, RECORD_FILE, NULL);
    unlink(path);
}

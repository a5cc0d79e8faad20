#include "base/os/process_table.h"

#include "base/clock.h"
#include "base/os/blocking.h"

#include <string.h>
#include <unistd.h>

/* /proc/PID/stat is "PID (NAME) " and then these, among others. The name may hold anything. */
enum { PARENT = 1, USER = 11, SYSTEM, CHILDREN_USER, CHILDREN_SYSTEM, RESIDENT = 21, FIELDS };

static bool read_process(const char *pid, ProcessInfo *info)
{
    g_autofree char *path = g_strconcat("/proc/", pid, "/stat", NULL);
    g_autofree char *text = NULL;
    if (!g_ascii_isdigit(*pid) || !g_file_get_contents(path, &text, NULL, NULL) ||
        !strchr(text, '(') || !strrchr(text, ')'))
        return false;

    char *at = strrchr(text, ')');
    *at++ = '\0';
    int64_t fields[FIELDS] = {0};
    for (int field = 0; field < FIELDS && at; field++, at = strchr(at + 1, ' '))
        fields[field] = g_ascii_strtoll(at, NULL, 10);

    const int64_t tick = SECOND / sysconf(_SC_CLK_TCK);
    *info = (ProcessInfo){.pid = (pid_t)g_ascii_strtoll(pid, NULL, 10),
                          .parent = (pid_t)fields[PARENT],
                          .user_time = (fields[USER] + fields[CHILDREN_USER]) * tick,
                          .system_time = (fields[SYSTEM] + fields[CHILDREN_SYSTEM]) * tick,
                          .resident = fields[RESIDENT] * sysconf(_SC_PAGESIZE)};
    g_strlcpy(info->name, strchr(text, '(') + 1, sizeof info->name);
    return true;
}

GArray *process_table_read(void)
{
    blocking_assert_allowed();
    GArray *table = g_array_new(FALSE, FALSE, sizeof(ProcessInfo));
    g_autoptr(GDir) directory = g_dir_open("/proc", 0, NULL);
    ProcessInfo info;
    for (const char *entry; directory && (entry = g_dir_read_name(directory));)
        if (read_process(entry, &info))
            g_array_append_val(table, info);
    return table;
}

GArray *process_table_family(const GArray *table, pid_t ancestor)
{
    GArray *family = g_array_new(FALSE, FALSE, sizeof(ProcessInfo));
    g_autoptr(GHashTable) members = g_hash_table_new(NULL, NULL);
    /* A parent mostly comes before its children, so this takes few rounds. */
    for (guint before = G_MAXUINT; before != family->len;) {
        before = family->len;
        for (guint i = 0; i < table->len; i++) {
            const ProcessInfo *info = &g_array_index(table, ProcessInfo, i);
            if ((info->pid == ancestor ||
                 g_hash_table_contains(members, GINT_TO_POINTER(info->parent))) &&
                g_hash_table_add(members, GINT_TO_POINTER(info->pid)))
                g_array_append_vals(family, info, 1);
        }
    }
    return family;
}

bool process_has_environment(pid_t pid, const char *const *entries)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/environ", pid);
    g_autofree char *text = NULL;
    size_t size = 0, found = 0;
    if (!g_file_get_contents(path, &text, &size, NULL))
        return false;
    for (const char *entry = text; entry < text + size; entry += strlen(entry) + 1)
        found += g_strv_contains(entries, entry);
    return found == g_strv_length((char **)entries);
}

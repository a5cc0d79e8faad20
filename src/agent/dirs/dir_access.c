#include "agent/dirs/dir_access.h"

#include <errno.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

static int compare_uids(const void *a, const void *b)
{
    return (*(const uid_t *)a > *(const uid_t *)b) - (*(const uid_t *)a < *(const uid_t *)b);
}

/* The tasks' users other than the agent's own: in order, and each once. */
static GArray *find_users(const Json *group)
{
    GArray *users = g_array_new(FALSE, FALSE, sizeof(uid_t));
    JS_EACH_ITEM (js_member(group, "Tasks"), task) {
        char buffer[16 << 10];
        struct passwd entry, *found = NULL;
        if (geteuid() == 0 && *js_string(task.value, "User"))
            getpwnam_r(js_string(task.value, "User"), &entry, buffer, sizeof buffer, &found);
        if (found && entry.pw_uid != 0 &&
            !g_array_binary_search(users, &entry.pw_uid, compare_uids, NULL))
            g_array_sort(g_array_append_val(users, entry.pw_uid), compare_uids);
    }
    return users;
}

static void add_entry(GByteArray *acl, uint16_t tag, uint16_t rights, uint32_t id)
{
    const struct posix_acl_xattr_entry entry = {GUINT16_TO_LE(tag), GUINT16_TO_LE(rights),
                                                GUINT32_TO_LE(id)};
    g_byte_array_append(acl, (const guint8 *)&entry, sizeof entry);
}

static bool set_acl(const char *directory, const GArray *users)
{
    const struct posix_acl_xattr_header header = {GUINT32_TO_LE(POSIX_ACL_XATTR_VERSION)};
    const uint32_t nobody = (uint32_t)ACL_UNDEFINED_ID;
    g_autoptr(GByteArray) acl = g_byte_array_new();
    g_byte_array_append(acl, (const guint8 *)&header, sizeof header);
    add_entry(acl, ACL_USER_OBJ, ACL_READ | ACL_WRITE | ACL_EXECUTE, nobody);
    for (guint i = 0; i < users->len; i++)
        add_entry(acl, ACL_USER, ACL_READ | ACL_EXECUTE, g_array_index(users, uid_t, i));
    add_entry(acl, ACL_GROUP_OBJ, 0, nobody);
    add_entry(acl, ACL_MASK, ACL_READ | ACL_EXECUTE, nobody);
    add_entry(acl, ACL_OTHER, 0, nobody);
    return setxattr(directory, "system.posix_acl_access", acl->data, acl->len, 0) == 0;
}

/* Without an ACL, which a full disk may also refuse, a single user can be let in as the owner. */
bool dir_access_restrict(const char *directory, const Json *group, GError **error)
{
    /* A task may create the user of a later one, so an older list must not replace a newer. */
    static GMutex turn;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&turn);
    g_autoptr(GArray) users = find_users(group);
    if (users->len && set_acl(directory, users))
        return true;
    if (users->len > 1)
        return fail_errno(error, "tasks of several users need a POSIX ACL on %s", directory);
    return (chmod(directory, S_IRWXU) == 0 &&
            (!users->len || chown(directory, g_array_index(users, uid_t, 0), (gid_t)-1) == 0)) ||
           fail_errno(error, "cannot close %s to other users", directory);
}

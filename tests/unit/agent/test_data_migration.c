#include "agent/alloc/data_migration.h"
#include "base/os/file.h"
#include "fixture.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

SUITE(migration);

typedef struct {
    const char *path;
    mode_t type;
    const char *target; /* of a symbolic link, or with AE_IFREG of a hard one */
} Member;

static char *home;

/* The archive is unpacked into `in`. Beside that is `out`, which holds `file`. */
static void enter_home(void)
{
    home = g_dir_make_tmp("allocd-migration-XXXXXX", NULL);
    cr_assert(home && chdir(home) == 0 && mkdir("in", 0755) == 0 && mkdir("out", 0700) == 0);
    cr_assert(g_file_set_contents("out/file", "old", -1, NULL));
}

static char *content_of(const char *path)
{
    char *text = file_read_text(path, 100, NULL);
    return text ? text : g_strdup("(unreadable)");
}

static guint count_in(const char *path)
{
    g_auto(Fd) directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GPtrArray) names = directory_names(directory, 100);
    return names->len;
}

static Fd pack(const Member *members)
{
    const Fd file = memfd_create("tar", MFD_CLOEXEC);
    struct archive *archive = archive_write_new();
    archive_write_set_format_pax_restricted(archive);
    archive_write_open_fd(archive, file);
    for (const Member *member = members; member->path; member++) {
        struct archive_entry *entry = archive_entry_new();
        const size_t size = member->type == AE_IFREG && !member->target ? 3 : 0;
        archive_entry_set_pathname(entry, member->path);
        archive_entry_set_mode(entry, member->type | 06777);
        archive_entry_set_size(entry, (la_int64_t)size);
        if (member->type == AE_IFLNK)
            archive_entry_set_symlink(entry, member->target);
        else if (member->target)
            archive_entry_set_hardlink(entry, member->target);
        cr_assert_eq(archive_write_header(archive, entry), ARCHIVE_OK);
        archive_write_data(archive, "new", size);
        archive_entry_free(entry);
    }
    archive_write_free(archive);
    lseek(file, 0, SEEK_SET);
    return file;
}

static bool unpack(Fd archive, GError **error)
{
    g_auto(GStrv) roots = g_strsplit("alloc/data t/local", " ", -1);
    const bool done = data_migration_unpack(archive, "in", roots, error);
    close(archive);
    struct stat out;
    cr_expect(stat("out", &out) == 0 && (out.st_mode & 07777) == 0700);
    cr_expect(count_in(".") == 2 && count_in("out") == 1);
    EXPECT_NEW_TEXT(content_of("out/file"), "old");
    return done;
}

static void leave_home(void)
{
    cr_expect(file_remove_tree(home, NULL));
    g_free(home);
}

#define PACK(...) pack((const Member[]){__VA_ARGS__, {0}})
#define IN_HOME .init = enter_home, .fini = leave_home, .timeout = 60
#define OUT "../../../out"

Test(migration, what_is_not_beneath_a_root_is_left_out, IN_HOME)
{
    g_autofree char *absolute = g_build_filename(home, "out/file", NULL);
    cr_expect(unpack(PACK({"../out/file", AE_IFREG}, {"t/local/" OUT "/file", AE_IFREG},
                          {absolute, AE_IFREG}, {"t/secrets/key", AE_IFREG},
                          {"t/locally", AE_IFREG}, {"t/local/../secrets", AE_IFDIR}),
                     NULL));
    cr_expect_eq(count_in("in"), 0);
}

Test(migration, nothing_is_written_through_a_link, IN_HOME)
{
    const Member link = {"t/local/link", AE_IFLNK, OUT};
    const Member through[] = {{"t/local/link/file", AE_IFREG},
                              {"t/local/link/more", AE_IFDIR},
                              {"t/local/link", AE_IFDIR}};
    for (size_t i = 0; i < G_N_ELEMENTS(through); i++) {
        GError *error = NULL;
        cr_expect_not(unpack(PACK(link, through[i]), &error));
        EXPECT_ERROR(error, ERR_INTERNAL, "cannot unpack");
    }
}

Test(migration, a_file_replaces_a_link_of_the_same_name, IN_HOME)
{
    cr_expect(unpack(PACK({"t/local/a", AE_IFLNK, OUT "/file"}, {"t/local/a", AE_IFREG},
                          {"t/local/b", AE_IFREG, "../out/file"}, {"t/local/b", AE_IFREG}),
                     NULL));
    EXPECT_NEW_TEXT(content_of("in/t/local/a"), "new");
    EXPECT_NEW_TEXT(content_of("in/t/local/b"), "new");
}

Test(migration, a_root_can_only_be_a_directory, IN_HOME)
{
    cr_expect(unpack(PACK({"t/local", AE_IFLNK, "../../out"}, {"alloc/data", AE_IFREG}), NULL));
    cr_expect_eq(count_in("in"), 0);
}

Test(migration, special_files_and_set_id_bits_are_dropped, IN_HOME)
{
    cr_expect(unpack(
        PACK({"t/local/fifo", AE_IFIFO}, {"t/local/device", AE_IFCHR}, {"t/local/file", AE_IFREG}),
        NULL));
    struct stat file;
    cr_expect(stat("in/t/local/file", &file) == 0 && (file.st_mode & 07777) == 0777);
    cr_expect_eq(count_in("in/t/local"), 1);
}

Test(migration, an_archive_that_breaks_off_is_an_error, IN_HOME)
{
    const Fd archive = PACK({"t/local/a", AE_IFREG}, {"t/local/b", AE_IFREG});
    cr_assert_eq(ftruncate(archive, 1100), 0);
    GError *error = NULL;
    cr_expect_not(unpack(archive, &error));
    EXPECT_ERROR(error, ERR_INVALID, "the snapshot is damaged");
}

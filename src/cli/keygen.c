#include "base/crypto/shared_key.h"
#include "base/os/file.h"
#include "cli/command.h"

#include <stdio.h>

static bool keygen(const Settings *settings, GError **error)
{
    const char *const *operands = settings_operands(settings);
    if (operands[0] && operands[1])
        return fail_usage(error, "name one file at most");
    const char *path = operands[0] ? operands[0] : settings_text(settings, "key-file");

    g_autoptr(Secret) key = shared_key_generate();
    if (!path)
        return (fputs(key, stdout) >= 0 && fflush(stdout) == 0) ||
               fail_errno(error, "cannot write the key");
    if (g_file_test(path, G_FILE_TEST_EXISTS))
        return fail(error, ERR_CONFLICT,
                    "%s exists, and what was stored under that key opens with no other", path);
    if (!file_replace(path, key, 0600, error))
        return false;
    printf("Wrote %s. Give every worker a copy, and keep one with your backups.\n", path);
    return true;
}

const Command keygen_command = {
    .usage = {.name = "keygen",
              .operands = "[FILE]",
              .summary = "Make the shared key, in a new file or on standard output",
              .settings = (const Setting[]){KEY_FILE_SETTING, {0}}},
    .run = keygen,
};

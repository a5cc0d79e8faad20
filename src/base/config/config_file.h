/* The configuration file: `name = value` lines, for every command or under a command's [name]. */
#pragma once
#include "base/config/usage.h"
#include "base/error.h"

/* The values that apply to one command, by setting name. A name or a group that no command in
 * `all` knows is an error. No error shows a value. */
G_GNUC_WARN_UNUSED_RESULT
GHashTable *config_file_read(const char *path, const Usage *usage, const Usage *const *all,
                             GError **error);

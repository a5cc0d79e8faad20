/* A command's settings. Each comes from its flag, else from ALLOCD_<NAME>, else from the
 * configuration file, else from its default. */
#pragma once
#include "base/config/usage.h"
#include "base/error.h"

typedef struct Settings Settings;

/* Reads and checks the settings of `usage`. `arguments` starts with the command's name. `all`
 * lists every command and ends with NULL, so that one file can serve them all and still have its
 * typing errors found. Prints the help and exits for --help. */
G_GNUC_WARN_UNUSED_RESULT
Settings *settings_load(const Usage *usage, const Usage *const *all, char **arguments,
                        GError **error);

/* Borrowed. NULL if it is not set and has no default. */
const char *settings_text(const Settings *settings, const char *name);

/* A number, or a duration in nanoseconds. 0 if it is not set and has no default. */
int64_t settings_number(const Settings *settings, const char *name);

bool settings_switch(const Settings *settings, const char *name);

/* The configuration file that was read, or NULL. */
const char *settings_file(const Settings *settings);

/* What followed the flags; ends with NULL. */
const char *const *settings_operands(const Settings *settings);

void settings_free(Settings *settings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Settings, settings_free)

/* A command's settings. Each comes from its flag, else from ALLOCD_<NAME>, else from the
 * configuration file, else from its default. */
#pragma once
#include "base/error.h"

#include <stdint.h>

typedef enum { SETTING_TEXT, SETTING_NUMBER, SETTING_DURATION, SETTING_SWITCH } SettingKind;

typedef struct {
    const char *name; /* the flag, without its dashes */
    SettingKind kind;
    const char *placeholder; /* for --help */
    const char *help;
    const char *fallback; /* the default, or NULL */
    int64_t least, most;  /* of a number or a duration */
    bool required;
} Setting;

/* What one command accepts. */
typedef struct {
    const char *name;
    const char *operands; /* for --help; NULL if it takes none */
    const char *summary;
    const Setting *settings; /* ends with a zeroed entry */
} Usage;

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

/* The commands of the one binary. Each has a file of its own name. */
#pragma once
#include "base/config/settings.h"

typedef struct {
    Usage usage;
    bool (*run)(const Settings *settings, GError **error);
} Command;

/* Like fail(), for a mistake in the arguments or settings, which has its own exit status. */
bool fail_usage(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

#define DATABASE_SETTING                                                                           \
    {                                                                                              \
        "database", SETTING_TEXT, "STRING", "The libpq connection string", .required = true        \
    }

#define KEY_FILE_SETTING                                                                           \
    {                                                                                              \
        "key-file", SETTING_TEXT, "FILE", "The shared key, from `allocd keygen`"                   \
    }

extern const Command agent_command;
extern const Command dev_command;
extern const Command errorlog_command;
extern const Command import_command;
extern const Command keygen_command;
extern const Command migrate_command;
extern const Command mirror_command;
extern const Command serve_command;

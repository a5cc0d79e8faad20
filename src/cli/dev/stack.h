/* Everything that `allocd dev` runs, from the first start to the last stop. */
#pragma once
#include "base/error.h"

typedef struct {
    const char *directory;
    int port;
    int workers;
    bool with_agent;
    const char *mirror;      /* Nomad's address; may be NULL */
    const char *config_file; /* for the children; may be NULL */
} StackOptions;

/* Returns once every child has ended: true if a signal asked for that. */
G_GNUC_WARN_UNUSED_RESULT bool stack_run(StackOptions options, GError **error);

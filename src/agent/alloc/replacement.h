/* What a replacement does before its first task: it gets the server's permission to start, and then
 * the data that it inherits. These block, and try again until they succeed or are cancelled. */
#pragma once
#include "agent/core/context.h"

typedef struct {
    const Agent *agent;
    const Cancel *cancel;
    const char *alloc_id, *directory;
    char **roots; /* see data_migration.h */

    /* Called, on the same thread, with each new cause of a delay. */
    void (*on_delay)(void *data, const char *cause);
    void *data;
} Replacement;

/* False if it was cancelled. */
G_GNUC_WARN_UNUSED_RESULT bool replacement_await_start(const Replacement *replacement);

/* False if it was cancelled. `loss` is set if the data cannot be had any more. */
G_GNUC_WARN_UNUSED_RESULT
bool replacement_take_data(const Replacement *replacement, bool expects_data, GError **loss);

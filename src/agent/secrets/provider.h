/* Where a task's `secret` blocks are read from. A provider's functions block. */
#pragma once
#include "agent/core/context.h"

/* The task on whose behalf a provider reads. */
typedef struct {
    const Agent *agent;
    const Cancel *cancel;
    const Json *alloc, *task, *node;

    /* The task's latest token of that identity. The caller frees it. */
    Secret *(*token)(const void *data, const char *identity);
    const void *data;
} SecretReader;

typedef struct {
    const char *name;

    /* The block's items: an object of strings. ERR_INVALID ends the attempt to start the task; any
     * other error is waited out. No error may hold a value. `session` starts NULL, and is kept from
     * one call to the next. The reader outlives it. */
    Json *(*read)(const SecretReader *reader, const Json *block, void **session, GError **error);
    void (*close)(void *session);
} Provider;

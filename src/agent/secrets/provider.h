/* Where a task's `secret` blocks are read from. These block, on the hooks' thread. */
#pragma once
#include "agent/hooks/hooks.h"

typedef struct {
    const char *name;

    /* The block's items: an object of strings. ERR_INVALID ends the attempt to start the task; any
     * other error is waited out. No error may hold a value. `session` starts NULL, and is kept from
     * one call to the next. */
    Json *(*read)(const Setup *setup, const Json *block, void **session, GError **error);
    void (*close)(void *session);
} Provider;

extern const Provider nomad_provider, vault_provider;

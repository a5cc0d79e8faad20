/* A task's environment, and ${...} in a job. Pure: no I/O. */
#pragma once
#include "base/json/tree.h"

/* What ${...} can name. All of it is borrowed. */
typedef struct {
    const Json *alloc, *node;
    const Json *variables; /* from task_env_variables */

    /* For ${secret.<block>.<key>}, where that may stand: an object of objects, and one that gets a
     * member for each reference that cannot be met. Otherwise NULL. */
    const Json *secrets;
    Json *unmet;

    /* Counts the bytes put into all the texts that share one limit. NULL for a text by itself. */
    size_t *inserted;
} Names;

/* The NOMAD_* variables of a task, as an object; with no task, those of its group. `directory` is
 * the allocation's. */
Json *task_env_variables(const Json *alloc, const Json *task, const Json *node,
                         const char *directory);

/* The value of a name, borrowed; NULL if it is unknown. */
const char *task_env_look_up(const Names *names, const char *name);

/* Appends the value that a name has. False if that is NULL, or passes a limit. */
bool task_env_append(const Names *names, GString *text, const char *name, const char *value);

/* Replaces each ${name} that is known. What it puts in is not looked at again. */
char *task_env_expand(const Names *names, const char *text);

/* Adds the NOMAD_* variables and then the task's own `env` to an environment. A value of `env` can
 * name what the environment had before, or else another entry of `env`. */
void task_env_fill(const Names *names, const Json *task, Json *environment);

/* "host:port", with brackets around an IPv6 address. */
char *address_with_port(const char *host, int64_t port);

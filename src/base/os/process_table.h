/* The machine's processes, as /proc shows them. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    pid_t pid, parent;
    char name[16];
    int64_t user_time, system_time; /* in nanoseconds, with those of the children that it reaped */
    int64_t resident;               /* bytes */
} ProcessInfo;

/* Of ProcessInfo. */
GArray *process_table_read(void);

/* That process, first, and all that descend from it. Empty if it is not in the table. */
GArray *process_table_family(const GArray *table, pid_t ancestor);

/* Whether it started with each of these NAME=value entries. The list ends with NULL. */
bool process_has_environment(pid_t pid, const char *const *entries);

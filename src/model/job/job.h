/* Finding things in a job that has its defaults. Results are borrowed, and NULL if not there. */
#pragma once
#include "base/json/tree.h"

Json *job_group(const Json *job, const char *name);
Json *group_task(const Json *group, const char *name);

/* A port of the group's network. */
Json *group_port(const Json *group, const char *label);

/* Whether a path from a job is relative, names a file, and has no `..`. */
bool path_stays_inside(const char *path);

/* Where a dispatch's payload goes, from the task's directory; NULL for nowhere. The caller frees
 * it. It is absolute if the task names a place outside. */
char *task_payload_path(const Json *task);

/* The group that an allocation runs, from its embedded job. */
Json *alloc_group(const Json *alloc);

/* Its ports: Label, HostIP, Value, To. */
Json *alloc_ports(const Json *alloc);

/* The number at the end of its name. */
int64_t alloc_number(const Json *alloc);

/* Whether it is meant to run, and has not finished. */
bool alloc_is_live(const Json *alloc);

/* Whether a ClientStatus is complete, failed or lost. */
bool status_has_finished(const char *client_status);

/* An allocation's directory, laid out as Nomad does it. These block.
 *
 *     alloc/{data,logs,tmp}          shared by its tasks
 *     <task>/{local,secrets,tmp}     a task's own, and its working directory */
#pragma once
#include "base/json/tree.h"
#include "base/os/safe_path.h"

/* Makes it with its shared part. It is closed to other users until dir_access.h lets its tasks in.
 */
G_GNUC_WARN_UNUSED_RESULT bool alloc_dir_build(const char *directory, GError **error);

/* Makes all but secrets/, which secrets_dir.h has. Gives a descriptor of the task's directory, or
 * -1. `owner` may be NULL. */
G_GNUC_WARN_UNUSED_RESULT
Fd alloc_dir_build_task(const char *directory, const char *task, const Account *owner,
                        GError **error);

/* For an allocation whose tasks were ended with no agent running: wipes their secrets. */
void alloc_dir_wipe_secrets(const char *directory, const char *state);

/* The parts that a snapshot holds and a successor gets: alloc/data, and each task's local. */
char **alloc_dir_data_roots(const Json *group);

/* Removes the directory, and then the allocation's private state. */
G_GNUC_WARN_UNUSED_RESULT
bool alloc_dir_remove(const char *directory, const char *state, GError **error);

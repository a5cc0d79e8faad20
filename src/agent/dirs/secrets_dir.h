/* A task's secrets/ directory, from its start to its end. The task can change all that is in its
 * directory, so these follow no link. They block. */
#pragma once
#include "base/json/tree.h"
#include "base/os/safe_path.h"

/* Makes it, as a tmpfs if the agent may mount one. `owner` may be NULL. */
G_GNUC_WARN_UNUSED_RESULT
bool secrets_dir_build(Fd task_directory, const Json *task, const Account *owner, GError **error);

/* The paths of the task's identity files, within its directory, as an array. */
Json *secrets_dir_identity_files(const Json *task);

/* Writes the file that an identity block asks for, if it does, for the owner of the task's
 * directory alone. */
G_GNUC_WARN_UNUSED_RESULT
bool secrets_dir_write_identity(Fd task_directory, const Json *block, const char *token,
                                GError **error);

/* Empties and unmounts it, and removes the identity files that the task has elsewhere. `directory`
 * is the allocation's. */
void secrets_dir_wipe(const char *directory, const Json *task);

/* Unmounts those of all tasks, for an allocation whose job may no longer be known. */
void secrets_dir_unmount_all(const char *directory);

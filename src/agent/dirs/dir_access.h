/* Who may enter an allocation's directory: the agent's user, and the users of its own tasks. All
 * that is inside relies on this, so what its tasks share can be open to any user. */
#pragma once
#include "base/json/tree.h"

/* Lets those users in and shuts all others out. `group` is from the job. It blocks. */
G_GNUC_WARN_UNUSED_RESULT
bool dir_access_restrict(const char *directory, const Json *group, GError **error);

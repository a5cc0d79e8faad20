/* ${...} in a task's `config`. Nomad reads those strings as HCL templates, so their rules differ
 * from those of the rest of a job. Pure: no I/O. */
#pragma once
#include "model/task/task_env.h"

/* Turns $${ and %%{ into ${ and %{, and replaces each known name, however HCL spells it.
 * `names->unmet` gets each unknown name of Nomad's own, and each expression that would need HCL to
 * evaluate it. All else stays, since it may be meant for a shell. */
char *task_config_expand(const Names *names, const char *text);

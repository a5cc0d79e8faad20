/* The work before each start of a task: an ordered list of hooks. They block. */
#pragma once
#include "agent/hooks/setup.h"

/* Leaves `launch_spec` or `error` in the setup. An error that may pass is ERR_UNAVAILABLE. */
void hooks_run(Setup *setup);

/* The hook that reads a task's secrets into memory, and waits for those that it cannot have yet. */
#pragma once
#include "agent/hooks/setup.h"

G_GNUC_WARN_UNUSED_RESULT bool secrets_hook(Setup *setup, GError **error);

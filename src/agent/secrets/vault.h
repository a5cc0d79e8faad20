/* The secret provider `vault`: a JWT login with the task's identity, then a read from KV version 1
 * or 2. */
#pragma once
#include "agent/secrets/provider.h"

extern const Provider vault_provider;

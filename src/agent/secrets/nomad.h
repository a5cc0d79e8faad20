/* The secret provider `nomad`: a variable, read with the task's default identity. */
#pragma once
#include "agent/secrets/provider.h"

extern const Provider nomad_provider;

/* Whether a mirror holds all that a reply rests on. It lacks what its token may not read, and a
 * namespace of which Nomad gave a record that it could not store. */
#pragma once
#include "api/call.h"

/* After the handlers: marks the replies that rest on a mirror's copy, and those of them that are
 * partial. One of which the mirror holds nothing becomes a refusal. */
void coverage_check(Call *calls, size_t count);

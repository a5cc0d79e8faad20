/* Passing a request that a mirror cannot answer to the Nomad that it mirrors. */
#pragma once
#include "api/call.h"

/* Has nginx take the request to Nomad, with the caller's token. One of allocd's own is refused. */
bool to_nomad_forward(Call *call, GError **error);

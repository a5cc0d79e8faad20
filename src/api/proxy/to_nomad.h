/* Handing a request on to the Nomad that a mirror follows. nginx takes it there, with the caller's
 * token (nginx/nomad.conf). One of allocd's own tokens is never sent. */
#pragma once
#include "api/call.h"

/* As a handler: it asks the database whose token it is, and writes the audit row. */
bool to_nomad_forward(Call *call, GError **error);

/* As Application's `forward`, without the database. */
Reply *to_nomad_at_once(const void *data, const Request *request, const RequestPolicy *policy,
                        Handover handover);

/* Fails with the 403 for one of allocd's own tokens, on a request that only Nomad can answer. */
bool to_nomad_refuse_own_token(GError **error);

/* In a mirror, callers may hold Nomad's tokens as well as allocd's. This tells the two apart, and
 * asks Nomad what one of its own may do. */
#pragma once
#include "api/call.h"

/* Whether the caller's token is one of allocd's own. */
G_GNUC_WARN_UNUSED_RESULT bool token_is_own(const Call *call, bool *own, GError **error);

/* Who Nomad says the caller is: AccessorID, Name, Management, the Rules of its policies by name,
 * and GoodUntil. ERR_DENIED for a token that it does not know; ERR_UNAVAILABLE if it does not
 * answer. */
G_GNUC_WARN_UNUSED_RESULT Json *nomad_token_identify(const Call *call, GError **error);

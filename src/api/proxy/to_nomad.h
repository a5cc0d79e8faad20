/* The Nomad that this database mirrors, if it does: asking it about callers' tokens, and passing it
 * the requests that a mirror cannot answer. Safe on any thread. */
#pragma once
#include "api/route.h"

/* Brings what this process knows of the mirror up to date. */
G_GNUC_WARN_UNUSED_RESULT bool upstream_refresh(Db *db, GError **error);

bool upstream_is_set(void);

/* Nanoseconds since the mirror was known to be up to date; 0 without one. */
int64_t upstream_lag(void);

/* Who Nomad says the caller is: AccessorID, Name, Management, the Rules of its policies by name,
 * and GoodUntil. ERR_DENIED for a token that it does not know; ERR_UNAVAILABLE if it does not
 * answer. */
G_GNUC_WARN_UNUSED_RESULT Json *upstream_identify(const Call *call, GError **error);

/* Whether the caller's token is one of allocd's own. */
G_GNUC_WARN_UNUSED_RESULT bool upstream_is_own_token(const Call *call, bool *own, GError **error);

/* Has nginx take the request to Nomad, with the caller's own token. */
bool upstream_forward(Call *call, GError **error);

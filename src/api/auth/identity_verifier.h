/* Checking a workload identity that is presented as an API token. */
#pragma once
#include "api/options.h"
#include "db/db.h"

/* The claims of a genuine, current identity whose audience is allocd, or ERR_DENIED. Each token's
 * signature is checked only once, so the caller must ask whether its key still exists. */
G_GNUC_WARN_UNUSED_RESULT
Json *identity_verify(const ApiOptions *options, Db *db, const char *token, GError **error);

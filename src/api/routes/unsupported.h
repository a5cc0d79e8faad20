/* The parts of Nomad's API that allocd lacks. */
#pragma once
#include "http/request.h"

/* Fails with a sentence that names the feature, if the request is for one of them. The router asks
 * before it looks at its own routes, whose blanks could take such a path for an id. */
G_GNUC_WARN_UNUSED_RESULT bool unsupported_check(const Request *request, GError **error);

/* The error for a path that no table knows. Returns false. */
bool unsupported_path(const Request *request, GError **error);

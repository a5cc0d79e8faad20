/* Decides whether a caller may use a route. It does so each time a handler is about to run. */
#pragma once
#include "api/route.h"

/* Finds the caller, checks the route's need, and watches what else the decision rests on. It asks
 * the database, unless the call has its caller already and the need takes nothing more. What it
 * cannot check yet goes to the call's `deferred`. */
G_GNUC_WARN_UNUSED_RESULT bool authorize(Call *call, GError **error);

/* The deferred checks, which a handler makes before it acts. */

/* As for NEED_ON_ALLOC. `namespace` is the allocation's, or NULL if there is none. */
G_GNUC_WARN_UNUSED_RESULT bool authorize_found(Call *call, const char *namespace, GError **error);

/* For a job that is to be stored or started: if it reaches the node itself, the caller needs
 * alloc-node-exec in the call's namespace. */
G_GNUC_WARN_UNUSED_RESULT bool authorize_job(Call *call, const Json *job, GError **error);

/* The same for a dispatch, if its IdPrefixTemplate, `id_prefix`, is more than a plain name. */
G_GNUC_WARN_UNUSED_RESULT
bool authorize_dispatch(Call *call, const Json *parent, const char *id_prefix, GError **error);

/* The namespaces whose records the handler may show; NULL for all. */
const char *const *authorize_namespaces(Call *call);

/* The caller, for a handler that shows only the records that the caller may see. */
const Caller *authorize_records(Call *call);

/* For the router, once the handler has succeeded: ERR_INTERNAL if it skipped its deferred check. */
bool authorize_confirm(const Call *call, GError **error);

/* Ends every call, admitted or not: frees what authorize filled in. */
void authorize_release(Call *call);

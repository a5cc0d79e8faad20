/* The one place that decides whether a caller may use a route. It does so each time a handler is
 * about to run, so a waiter is judged again when it wakes. */
#pragma once
#include "api/route.h"

/* Fills in the gate's part of the call, and watches what the decision rests on. It asks the
 * database, unless the call has its caller already and the need takes nothing more. */
G_GNUC_WARN_UNUSED_RESULT bool authorize(Call *call, const Need *need, GError **error);

/* Completes NEED_ON_FOUND_ALLOC, as for NEED_ON_ALLOC. NULL if there is no such allocation. */
G_GNUC_WARN_UNUSED_RESULT bool authorize_found(Call *call, const char *namespace, GError **error);

/* Completes the need of every route that stores a job as the caller gave it, or starts a stopped
 * one: a job that reaches the node takes alloc-node-exec in the call's namespace. */
G_GNUC_WARN_UNUSED_RESULT bool authorize_job(const Call *call, const Json *job, GError **error);

/* Completes the need of a dispatch, whose IdPrefixTemplate is `id_prefix`. */
G_GNUC_WARN_UNUSED_RESULT bool authorize_dispatch(const Call *call, const Json *parent,
                                                  const char *id_prefix, GError **error);

/* Ends every call, admitted or not: frees what authorize filled in. */
void authorize_release(Call *call);

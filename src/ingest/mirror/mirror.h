/* Following a Nomad cluster: docs/operating/mirror.md. */
#pragma once
#include "ingest/mirror/nomad.h"

/* Runs until the upstream's `cancel` is raised; with `once`, until the first copy is whole. It
 * fails for what trying again would not mend, at its start. */
G_GNUC_WARN_UNUSED_RESULT
bool mirror_run(const Upstream *upstream, const char *database, bool once, GError **error);

/* Makes the database an ordinary one again. Gives the address that it mirrored, for the caller to
 * free.
 */
G_GNUC_WARN_UNUSED_RESULT char *mirror_stop(const char *database, GError **error);

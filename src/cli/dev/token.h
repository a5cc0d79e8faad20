/* The dev stack's management token, kept in the data directory. */
#pragma once
#include "base/crypto/secret.h"
#include "cli/dev/workspace.h"

/* The kept secret if the database still knows it; else a new one, from the ACL bootstrap. */
G_GNUC_WARN_UNUSED_RESULT Secret *token_obtain(const Workspace *workspace, GError **error);

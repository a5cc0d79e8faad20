/* What lets a request through at an agent: terms that a worker has signed with the node's secret.
 * Pure: no I/O. The terms are:
 *
 *   Action, AllocID   what may be done, and to what
 *   URI               a digest of the request that it is for
 *   Nonce, Expires    it serves once, and not for long
 *   Options           of a restart or a signal
 *   Ticket            for asking the server again; see docs/developing/node-protocol.md
 *   Audited           the server wants to hear the outcome
 *   AwaitsToken       an exec may start only after the server has accepted its first frame's token
 *   Refusal           an exec is only to be closed, with this Code and Reason */
#pragma once
#include "base/clock.h"
#include "base/crypto/secret.h"
#include "base/json/tree.h"

#define GRANT_LIFE (30 * SECOND)

/* Adds URI, Nonce and Expires to the terms. */
char *grant_sign(Json *terms, const char *uri, const Secret *node_secret, int64_t now);

/* The terms, or ERR_DENIED. `grant` may be NULL. */
G_GNUC_WARN_UNUSED_RESULT
Json *grant_verify(const char *grant, const char *uri, const Secret *node_secret, int64_t now,
                   GError **error);

/* What guards the snapshot of an allocation on that node, as Nomad computes it. */
Secret *migrate_token(const char *alloc_id, const Secret *node_secret);

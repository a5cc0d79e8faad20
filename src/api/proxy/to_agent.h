/* Handing a request on to an agent. The worker answers nginx with the agent's address and a grant
 * (model/identity/node_grant.h), and is then free; see the location @node in nginx/site.conf. */
#pragma once
#include "api/route.h"

typedef struct {
    char *id;
    char *address;
    Secret *secret;
} Target;

void target_clear(Target *target);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Target, target_clear)

/* The node of an allocation, or that node, or with neither the only one. ERR_NOT_FOUND unless it is
 * known and ready. */
G_GNUC_WARN_UNUSED_RESULT
bool target_find(const Call *call, const char *alloc_id, const char *node_id, Target *target,
                 GError **error);

/* Writes the audit row, completes the terms and sends the request on. */
G_GNUC_WARN_UNUSED_RESULT bool relay(Call *call, const Target *target, Json *terms, GError **error);

/* What an agent shows when it asks about a request again: Action, AllocID, NodeID, Token and Audit,
 * sealed so that the agent cannot read or change them. */
G_GNUC_WARN_UNUSED_RESULT char *ticket_seal(const Call *call, Json *ticket, GError **error);
G_GNUC_WARN_UNUSED_RESULT Json *ticket_open(const Call *call, const char *sealed, GError **error);

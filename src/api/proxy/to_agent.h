/* Handing a request on to an agent. The worker answers nginx with the agent's address and a grant
 * (model/identity/node_grant.h), and is then free; see the location @node in nginx/site.conf. */
#pragma once
#include "api/route.h"
#include "model/identity/node_grant.h"

/* The node that a request is relayed to. */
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

/* Writes the audit row and sends the request on. Of the grant, `particulars` gives only the
 * options, the refusal and `awaits_token`. */
G_GNUC_WARN_UNUSED_RESULT
bool relay(Call *call, const Target *target, const Grant *particulars, GError **error);

/* A ticket lets an agent ask a worker about a relayed request later: whether its token is still
 * good, or to record its outcome. It is sealed, so the agent can neither read nor change it. */
#pragma once
#include "base/crypto/shared_key.h"

#include <stdint.h>

typedef struct {
    const char *action, *alloc_id, *node_id;
    const char *token; /* the caller's; may be NULL */
    bool awaits_token; /* the token is yet to come, in an exec's first frame */
    int64_t audit_row; /* 0 if the action is not audited */
} RelayTicket;

G_GNUC_WARN_UNUSED_RESULT
char *ticket_seal(const RelayTicket *ticket, const SharedKey *key, GError **error);

/* ERR_DENIED unless it was sealed with this key, for that node. The result owns its fields. */
G_GNUC_WARN_UNUSED_RESULT
RelayTicket *ticket_open(const char *sealed, const SharedKey *key, const char *node_id,
                         GError **error);

void ticket_free(RelayTicket *ticket);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RelayTicket, ticket_free)

/* A grant lets one relayed request through at an agent. A worker signs it with the node's secret,
 * and the agent verifies it. Pure: no I/O. */
#pragma once
#include "base/clock.h"
#include "base/crypto/secret.h"
#include "base/error.h"

#define GRANT_LIFE (30 * SECOND)

/* Which tasks a restart or a signal is for. */
typedef struct {
    const char *task, *signal; /* "" for none; NULL for any other action */
    bool all_tasks;
} GrantOptions;

/* The close frame for an exec that is refused, and is relayed only to be closed. */
typedef struct {
    int64_t code; /* 0 unless it is refused */
    const char *reason;
} GrantRefusal;

/* As Nomad closes for a token that lacks the right, or for one that it does not know. */
GrantRefusal grant_refusal(bool is_token_known);

typedef struct {
    const char *action;
    const char *alloc_id; /* "" for an action on the node */
    GrantOptions options;
    GrantRefusal refusal;
    bool awaits_token;  /* an exec starts only once a worker accepts the token in its first frame */
    const char *ticket; /* sealed, for asking a worker again; see api/proxy/ticket.h */
    bool is_audited;    /* the worker wants to hear the outcome */

    /* grant_sign sets these. */
    const char *uri_digest, *nonce;
    int64_t expires;
} Grant;

/* The value of the header X-Node-Grant: good for that URI, once, for GRANT_LIFE. */
char *grant_sign(const Grant *grant, const char *uri, const Secret *node_secret, int64_t now);

/* The grant in the header, which may be NULL; or ERR_DENIED. The result owns its fields. */
G_GNUC_WARN_UNUSED_RESULT
Grant *grant_verify(const char *header, const char *uri, const Secret *node_secret, int64_t now,
                    GError **error);

/* For a grant from grant_verify. */
void grant_set_ticket(Grant *grant, const char *ticket);
void grant_free(Grant *grant);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Grant, grant_free)

/* What guards the snapshot of an allocation on that node, as Nomad computes it. */
Secret *migrate_token(const char *alloc_id, const Secret *node_secret);

/* What a worker knows of the Nomad cluster that its database mirrors, if any, as it last read that
 * from api.mirror_state (sql/core/origin.sql). It outlasts an outage of the database, so that
 * requests can go on to Nomad. Safe on any thread; only refreshing blocks. */
#pragma once
#include "app/mirror_status.h"
#include "base/crypto/secret.h"
#include "db/db.h"

typedef struct MirrorState MirrorState;

/* Not a mirror, until it is refreshed. If the database cannot be reached even once, it is taken for
 * a mirror of `presumed_address`, unless that is NULL. */
MirrorState *mirror_state_new(const char *presumed_address);
void mirror_state_free(MirrorState *mirror);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MirrorState, mirror_state_free)

G_GNUC_WARN_UNUSED_RESULT bool mirror_state_refresh(MirrorState *mirror, Db *db, GError **error);

bool mirror_state_is_mirror(const MirrorState *mirror);
MirrorStatus mirror_state_status(const MirrorState *mirror);

/* Each of these gives a copy, or NULL: Nomad's address; the same with its host resolved, since
 * nginx would need a resolver for a name; and Nomad's region. */
char *mirror_state_address(MirrorState *mirror);
char *mirror_state_numeric_address(MirrorState *mirror);
char *mirror_state_region(MirrorState *mirror);

typedef enum { ISSUER_UNKNOWN, ISSUER_ALLOCD, ISSUER_NOMAD } TokenIssuer;

/* A token that allocd does not have counts as Nomad's, once that has been noted. The anonymous
 * caller is allocd's if allocd's own policy decides its rights, and Nomad's would refuse it. */
TokenIssuer mirror_state_issuer(MirrorState *mirror, const Secret *token);
void mirror_state_note_issuer(MirrorState *mirror, const Secret *token, bool is_own);

/* What the mirror's token may read, and the namespaces that it sees. Nomad leaves what a token may
 * not read out of its lists without a sign, so the mirror works it out from the token's policies.
 */
#pragma once
#include "ingest/mirror/nomad.h"
#include "model/acl/acl.h"

typedef struct {
    Json *token; /* as token_inquire gives it */
    Acl *acl;
    Json *namespaces; /* Nomad's records */
    int64_t namespaces_index;
} Readable;

/* ERR_DENIED if it may read no allocations at all. */
G_GNUC_WARN_UNUSED_RESULT
bool readable_find(Readable *readable, const Upstream *upstream, HttpClient *client,
                   GError **error);
void readable_clear(Readable *readable);

/* A text that changes when the token's rights do. The caller frees it. */
char *readable_rights(const Readable *readable);

/* ERR_DENIED unless the token still has those rights. */
G_GNUC_WARN_UNUSED_RESULT bool readable_confirm(const char *rights, const Upstream *upstream,
                                                HttpClient *client, GError **error);

/* A NULL namespace is all of them. */
bool readable_allows(const Readable *readable, TableId id, const char *namespace);
bool readable_has_namespace(const Readable *readable, const char *name);

/* Those in which it may read the table: NULL for all that there are or will be. With `by_name` they
 * are named even then. The caller frees them. */
char **readable_namespaces(const Readable *readable, TableId id, bool by_name);

/* Logs which rights would let the mirror answer more, each once in the life of the process. */
void readable_report(const Readable *readable);

/* An allocation's workload identities: it has them signed, saves them, and delivers each renewed
 * token to its task. On the loop. */
#pragma once
#include "agent/task/task.h"

typedef struct Identities Identities;

/* `tasks` are the allocation's, and borrowed. `saved` are the tokens on disk, and may be NULL. */
Identities *identities_new(AllocContext *context, const GPtrArray *tasks, const Json *saved);
void identities_free(Identities *identities);

/* Whether the allocation has any. */
bool identities_exist(const Identities *identities);

/* How tasks' hooks get at the tokens. */
TokenSource identities_token_source(Identities *identities);

/* `are_void` says that the server has written the allocation off, and signs and accepts none of
 * them. Gives the time to look again, or INT64_MAX. */
int64_t identities_advance(Identities *identities, bool are_void, bool is_ending, int64_t now);

/* Whether the allocation's tasks may start. */
bool identities_are_ready(const Identities *identities, int64_t now);

/* Both are for key_watch.h, and take sets of keys. The second replaces the tokens that those keys
 * signed, and confirms the rest. */
void identities_add_signing_keys(const Identities *identities, Json *keys);
void identities_revoke(Identities *identities, const Json *keys);

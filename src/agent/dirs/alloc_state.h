/* The files in which the agent keeps an allocation, in state/<id>/. These functions block.
 *
 *     allocation.json    its record, as the server last gave it
 *     progress.json      how far it and its tasks have come
 *     identities.json    its tokens, until it ends */
#pragma once
#include "agent/core/data_dir.h"

/* What the files hold. `tokens` may be NULL. */
typedef struct {
    Id id;
    Json *record, *progress, *tokens;
} AllocState;

/* Gives an array of AllocState. An allocation that was interrupted on its way in or out lacks a
 * file, and has neither `record` nor `progress`. Fails if either is damaged. */
G_GNUC_WARN_UNUSED_RESULT GPtrArray *alloc_state_read_all(const DataDir *data_dir, GError **error);

/* The rest take the allocation's state directory. This gives NULL if there is no record. */
Json *alloc_state_read_record(const char *directory);

/* `record` may be NULL, to keep the one that is there. */
G_GNUC_WARN_UNUSED_RESULT
bool alloc_state_write(const char *directory, Json *record, Json *progress, GError **error);

/* With NULL, removes the file of tokens. */
G_GNUC_WARN_UNUSED_RESULT
bool alloc_state_write_tokens(const char *directory, Json *tokens, GError **error);

/* Removes the record, so that no later agent restores the allocation. */
void alloc_state_invalidate(const char *directory);

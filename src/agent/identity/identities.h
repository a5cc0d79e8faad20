/* An allocation's identities: its manager, the calls that it makes, and handing each renewed token
 * to its task. On the loop, except where it says otherwise.
 */
#pragma once
#include "agent/task/task.h"

typedef struct Identities Identities;

Identities *identities_new(Allocation *allocation);
void identities_free(Identities *identities);

/* Gives the time to look again, or INT64_MAX. */
int64_t identities_advance(Identities *identities, int64_t now);

/* Whether its tasks may start. */
bool identities_are_ready(const Identities *identities, int64_t now);

/* Whether the server has written the allocation off: it signs and accepts none of them. */
bool identities_are_void(const Identities *identities);

/* For a task that is about to start: its tokens, by name. They then count as delivered. */
Json *identities_hand_over(Identities *identities, const Task *task);

/* Its latest token of that name, or NULL. Borrowed. */
const char *identities_get(const Identities *identities, const Task *task, const char *name);

/* On any thread: writes the file that an identity block asks for, if it does, for the owner of the
 * task's directory alone. */
G_GNUC_WARN_UNUSED_RESULT
bool identities_write_file(Fd task_directory, const Json *block, const char *token, GError **error);

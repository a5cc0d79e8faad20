/* Follows the database's log of changes, on the loop, over a connection of its own.
 *
 * A NOTIFY, a new connection and a slow timer all lead to the same question: "what changed since
 * the index that I last saw?". So a lost notification delays a change and never loses it. */
#pragma once
#include "db/db.h"
#include "server/changes.h"

#include <uv.h>

typedef struct Listener Listener;

typedef void (*ChangesCallback)(void *data, Changes *changes);

Listener *listener_new(uv_loop_t *loop, DbOptions database, ChangesCallback on_changes, void *data);

/* Lets the loop end. */
void listener_close(Listener *listener);

/* After the loop has ended. */
void listener_free(Listener *listener);

/* Lets each caller have one piece of work in the queue at a time, with the rest in a line of its
 * own. A caller who floods a lane then delays only itself. On the loop. */
#pragma once
#include <glib.h>
#include <stdbool.h>

typedef struct Turns Turns;

Turns *turns_new(void);
void turns_free(Turns *turns);

/* `caller` is a token, or NULL. */
bool turns_has_room(const Turns *turns, const char *caller);

/* True if it is this work's turn at once. Otherwise turns_end gives it back later. */
bool turns_join(Turns *turns, const char *caller, void *work);

/* Ends the caller's turn. Gives the work whose turn it now is, or NULL. */
void *turns_end(Turns *turns, const char *caller);

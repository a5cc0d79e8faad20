/* Room for the bodies of requests. All that a worker holds of them, queued or being served, is
 * within one bound. A body that finds no room stays in nginx and waits for its turn, so that those
 * who have no right can delay others but not have them refused. On the loop. */
#pragma once
#include "base/error.h"

#include <uv.h>

typedef struct BodyBudget BodyBudget;

/* `body` is for the receiver to fill through `content`, and holds its room until it is freed, on
 * any thread. Both are NULL if no room was found in time. */
typedef void (*BodyCallback)(void *waiter, GBytes *body, char *content);

BodyBudget *body_budget_new(uv_loop_t *loop, BodyCallback on_turn);

/* ERR_TOO_LARGE if the size is over a route's limit. */
G_GNUC_WARN_UNUSED_RESULT bool body_budget_check_size(size_t size, size_t limit, GError **error);

/* `on_turn` follows once, perhaps before this returns. */
void body_budget_await_room(BodyBudget *budget, size_t size, void *waiter);

/* Ends every wait. From now on a body gets room at once or not at all. */
void body_budget_close(BodyBudget *budget);

/* After the loop has ended, and every body has been freed. */
void body_budget_free(BodyBudget *budget);

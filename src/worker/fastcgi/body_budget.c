#include "worker/fastcgi/body_budget.h"

#include "http/request.h"

#include <stdatomic.h>

/* Small bodies have a share of their own, so that they do not wait behind large ones. */
enum { SMALL_SHARE = 16 << 20, LARGE_SHARE = 48 << 20 };

/* A body of at most this size is smaller than a request's headers may be. Like them, it is bounded
 * by the number of requests, and needs no room. */
enum { BODY_TINY = 4 << 10 };

/* nginx gives up on sending a body after 60 s. */
enum { MOST_WAITING = 2048, PATIENCE_MS = 30000, RETRY_MS = 5 };

typedef struct {
    size_t most;
    _Atomic size_t held;
    GQueue turns; /* in the order of their coming */
} Share;

struct BodyBudget {
    Share small, large;
    BodyCallback on_turn;
    uv_timer_t retry; /* runs while any body waits */
};

typedef struct {
    void *waiter;
    size_t size;
    uint64_t deadline; /* in the loop's time */
} Turn;

typedef struct {
    Share *share;
    size_t size;
    char content[];
} Body;

bool body_budget_check_size(size_t size, size_t limit, GError **error)
{
    const bool in_mib = limit % (1 << 20) == 0;
    return size <= limit || fail(error, ERR_TOO_LARGE,
                                 "the request body is larger than this route's limit of %zu %s",
                                 limit >> (in_mib ? 20 : 10), in_mib ? "MiB" : "KiB");
}

static void free_body(void *data)
{
    Body *body = data;
    if (body->share)
        body->share->held -= body->size;
    g_free(body);
}

/* `share` is NULL for a tiny body. */
static void give_room(const BodyBudget *budget, Share *share, size_t size, void *waiter)
{
    Body *body = g_malloc(sizeof *body + size);
    body->share = share;
    body->size = size;
    if (share)
        share->held += size;
    budget->on_turn(waiter, g_bytes_new_with_free_func(body->content, size, free_body, body),
                    body->content);
}

static bool fits(const Share *share, size_t size)
{
    return share->held + size <= share->most;
}

static void take_turns(const BodyBudget *budget, Share *share, uint64_t now)
{
    for (const Turn *next; (next = g_queue_peek_head(&share->turns));) {
        const bool has_room = fits(share, next->size);
        if (!has_room && now < next->deadline)
            return;
        g_autofree Turn *turn = g_queue_pop_head(&share->turns);
        if (has_room)
            give_room(budget, share, turn->size, turn->waiter);
        else
            budget->on_turn(turn->waiter, NULL, NULL);
    }
}

static void on_retry(uv_timer_t *retry)
{
    BodyBudget *budget = retry->data;
    take_turns(budget, &budget->small, uv_now(retry->loop));
    take_turns(budget, &budget->large, uv_now(retry->loop));
    if (!budget->small.turns.length && !budget->large.turns.length)
        uv_timer_stop(retry);
}

void body_budget_await_room(BodyBudget *budget, size_t size, void *waiter)
{
    Share *share = size > BODY_SMALL ? &budget->large : &budget->small;
    if (size <= BODY_TINY) {
        give_room(budget, NULL, size, waiter);
    } else if (!share->turns.length && fits(share, size)) {
        give_room(budget, share, size, waiter);
    } else if (share->turns.length == MOST_WAITING ||
               uv_is_closing((uv_handle_t *)&budget->retry)) {
        budget->on_turn(waiter, NULL, NULL);
    } else {
        const Turn turn = {waiter, size, uv_now(budget->retry.loop) + PATIENCE_MS};
        g_queue_push_tail(&share->turns, g_memdup2(&turn, sizeof turn));
        if (!uv_is_active((uv_handle_t *)&budget->retry))
            uv_timer_start(&budget->retry, on_retry, RETRY_MS, RETRY_MS);
    }
}

BodyBudget *body_budget_new(uv_loop_t *loop, BodyCallback on_turn)
{
    BodyBudget *budget = g_new0(BodyBudget, 1);
    budget->small.most = SMALL_SHARE;
    budget->large.most = LARGE_SHARE;
    budget->on_turn = on_turn;
    uv_timer_init(loop, &budget->retry);
    budget->retry.data = budget;
    return budget;
}

void body_budget_close(BodyBudget *budget)
{
    uv_close((uv_handle_t *)&budget->retry, NULL);
    take_turns(budget, &budget->small, UINT64_MAX);
    take_turns(budget, &budget->large, UINT64_MAX);
}

void body_budget_free(BodyBudget *budget)
{
    g_free(budget);
}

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

struct Bodies {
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

bool bodies_check_size(size_t size, size_t limit, GError **error)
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
static void give_room(const Bodies *bodies, Share *share, size_t size, void *waiter)
{
    Body *body = g_malloc(sizeof *body + size);
    body->share = share;
    body->size = size;
    if (share)
        share->held += size;
    bodies->on_turn(waiter, g_bytes_new_with_free_func(body->content, size, free_body, body),
                    body->content);
}

static bool fits(const Share *share, size_t size)
{
    return share->held + size <= share->most;
}

static void take_turns(const Bodies *bodies, Share *share, uint64_t now)
{
    for (const Turn *next; (next = g_queue_peek_head(&share->turns));) {
        const bool has_room = fits(share, next->size);
        if (!has_room && now < next->deadline)
            return;
        g_autofree Turn *turn = g_queue_pop_head(&share->turns);
        if (has_room)
            give_room(bodies, share, turn->size, turn->waiter);
        else
            bodies->on_turn(turn->waiter, NULL, NULL);
    }
}

static void on_retry(uv_timer_t *retry)
{
    Bodies *bodies = retry->data;
    take_turns(bodies, &bodies->small, uv_now(retry->loop));
    take_turns(bodies, &bodies->large, uv_now(retry->loop));
    if (!bodies->small.turns.length && !bodies->large.turns.length)
        uv_timer_stop(retry);
}

void bodies_await_room(Bodies *bodies, size_t size, void *waiter)
{
    Share *share = size > BODY_SMALL ? &bodies->large : &bodies->small;
    if (size <= BODY_TINY) {
        give_room(bodies, NULL, size, waiter);
    } else if (!share->turns.length && fits(share, size)) {
        give_room(bodies, share, size, waiter);
    } else if (share->turns.length == MOST_WAITING ||
               uv_is_closing((uv_handle_t *)&bodies->retry)) {
        bodies->on_turn(waiter, NULL, NULL);
    } else {
        const Turn turn = {waiter, size, uv_now(bodies->retry.loop) + PATIENCE_MS};
        g_queue_push_tail(&share->turns, g_memdup2(&turn, sizeof turn));
        if (!uv_is_active((uv_handle_t *)&bodies->retry))
            uv_timer_start(&bodies->retry, on_retry, RETRY_MS, RETRY_MS);
    }
}

Bodies *bodies_new(uv_loop_t *loop, BodyCallback on_turn)
{
    Bodies *bodies = g_new0(Bodies, 1);
    bodies->small.most = SMALL_SHARE;
    bodies->large.most = LARGE_SHARE;
    bodies->on_turn = on_turn;
    uv_timer_init(loop, &bodies->retry);
    bodies->retry.data = bodies;
    return bodies;
}

void bodies_close(Bodies *bodies)
{
    uv_close((uv_handle_t *)&bodies->retry, NULL);
    take_turns(bodies, &bodies->small, UINT64_MAX);
    take_turns(bodies, &bodies->large, UINT64_MAX);
}

void bodies_free(Bodies *bodies)
{
    g_free(bodies);
}

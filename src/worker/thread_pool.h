/* The threads that run handlers, each with its own database connection.
 *
 * The queues live on the loop, which hands work to a thread only when one is idle. So the loop
 * always knows, without a lock, whether a unit of work has started. */
#pragma once
#include "app/request_policy.h"
#include "db/db.h"

#include <uv.h>

typedef struct Pool Pool;
typedef struct PoolWork PoolWork;

/* The connections of one thread. */
typedef struct {
    Db *primary;
    Db *replica; /* NULL if there is none */
    int64_t shun_replica_until;
} Databases;

/* A unit of work: the first member of the caller's own struct. */
struct PoolWork {
    Lane lane;
    void (*on_start)(PoolWork *work);                  /* on the loop; may be NULL */
    void (*run)(PoolWork *work, Databases *databases); /* on a thread */
    void (*on_end)(PoolWork *work); /* on the loop; without the other two if it queued too long */

    GList link;
    int64_t queued_at;
};

/* Work queues for at most the database's timeout. The replica's address may be NULL. */
Pool *pool_new(uv_loop_t *loop, int threads, DbOptions database, DbOptions replica);

/* The work starts once the loop has read all its sockets, so that requests that arrive together can
 * join it. */
void pool_submit(Pool *pool, PoolWork *work);

/* As pool_submit, but only after a few milliseconds, or once pool_hasten is called. */
void pool_linger(Pool *pool, PoolWork *work);

/* Submits the work if it is lingering. */
void pool_hasten(Pool *pool, PoolWork *work);

/* Takes back work that has not started. None of its callbacks is called. */
void pool_cancel(Pool *pool, PoolWork *work);

/* Lets the loop end once all work has. */
void pool_close(Pool *pool);

/* After the loop has ended. */
void pool_free(Pool *pool);

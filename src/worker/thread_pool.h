/* The threads that run handlers, each with its own database connection.
 *
 * The queues live on the loop, which hands a job to a thread only when one is idle. So the loop
 * always knows, without a lock, whether a job has started. */
#pragma once
#include "app/request_policy.h"
#include "db/db.h"

#include <uv.h>

typedef struct Pool Pool;
typedef struct PoolWork PoolWork;

/* A thread's own. */
typedef struct {
    Db *primary;
    Db *replica; /* NULL if there is none */
    int64_t shun_replica_until;
} Databases;

/* The first member of the caller's own struct. */
struct PoolWork {
    Lane lane;
    void (*on_start)(PoolWork *work);                  /* on the loop; may be NULL */
    void (*run)(PoolWork *work, Databases *databases); /* on a thread */
    void (*on_end)(PoolWork *work); /* on the loop; without the other two if it queued too long */

    GList link;
    int64_t queued_at;
};

/* A job queues for at most the database's timeout. The replica's address may be NULL. */
Pool *pool_new(uv_loop_t *loop, int threads, DbOptions database, DbOptions replica);

/* The job starts once the loop has read all that has come, so that what comes with it can join. */
void pool_submit(Pool *pool, PoolWork *work);

/* Takes back a job that has not started. None of its callbacks is called. */
void pool_cancel(Pool *pool, PoolWork *work);

/* Lets the loop end once every job has. */
void pool_close(Pool *pool);

/* After the loop has ended. */
void pool_free(Pool *pool);

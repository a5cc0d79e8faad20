/* Calls into PostgreSQL. A Db is one connection, used by one thread at a time. It connects when it
 * is first needed, and again after a loss.
 *
 * A function that raises SQLSTATE ND404 gives ERR_NOT_FOUND with its message, and so on for each
 * status. A database that is down, busy or late gives ERR_UNAVAILABLE. */
#pragma once
#include "base/error.h"
#include "db/args.h"
#include "db/rows.h"

#include <stdatomic.h>

typedef struct Db Db;

/* Decides whether a new connection may be used. */
typedef bool (*DbCheck)(const void *data, Db *db, GError **error);

/* What the connections to one standby share, from zero. Their callers have the primary to turn to,
 * so they give up on a standby that is silent, and then only one at a time tries it again. */
typedef struct {
    atomic_bool is_down;
    atomic_bool is_being_tried;
} DbStandby;

typedef struct {
    const char *address;     /* a libpq connection string */
    const char *application; /* shown in pg_stat_activity */
    int64_t timeout;         /* for each statement, in nanoseconds; 0 for none */
    DbCheck check;           /* may be NULL */
    const void *check_data;
    DbStandby *standby; /* if NULL, of several hosts it takes the one that can be written to */
    bool prepares;      /* named statements, which collide behind a transaction pooler */
} DbOptions;

/* The options' strings must outlive it. */
Db *db_new(DbOptions options);

void db_free(Db *db);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Db, db_free)

/* Connects now, unless it is connected. */
G_GNUC_WARN_UNUSED_RESULT bool db_connect(Db *db, GError **error);

bool db_is_connected(const Db *db);
bool db_may_be_standby(const Db *db);

/* Calls a function, such as "api.eval_get", and gives all its columns. A function that returns
 * a single value names the column after itself. The caller owns the result. */
G_GNUC_WARN_UNUSED_RESULT
Rows *db_call(Db *db, const char *function, DbArgs args, GError **error);

/* As db_call, for a function whose result is of no interest. */
G_GNUC_WARN_UNUSED_RESULT
bool db_perform(Db *db, const char *function, DbArgs args, GError **error);

/* Runs constant SQL, which may be several statements if there are no arguments. */
G_GNUC_WARN_UNUSED_RESULT Rows *db_query(Db *db, const char *sql, DbArgs args, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool db_execute(Db *db, const char *sql, GError **error);

/* Outside a transaction each call is its own. One that is not committed rolls back when its
 * variable goes out of scope:
 *     g_autoptr(DbTransaction) transaction = db_begin(db, DB_WRITE, error); */
typedef struct DbTransaction DbTransaction;
typedef enum { DB_WRITE, DB_SNAPSHOT /* read only, and every call sees the same state */ } DbMode;

G_GNUC_WARN_UNUSED_RESULT DbTransaction *db_begin(Db *db, DbMode mode, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool db_commit(DbTransaction *transaction, GError **error);
void db_end(DbTransaction *transaction);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DbTransaction, db_end)

/* For an event loop, on a connected Db: send a query, then poll when the socket is readable. */
int db_socket(const Db *db);
G_GNUC_WARN_UNUSED_RESULT bool db_send(Db *db, const char *sql, DbArgs args, GError **error);

/* Never blocks. Gives the call's result once it is complete. After a failure the socket may be
 * closed already: stop watching it, and free the Db. */
G_GNUC_WARN_UNUSED_RESULT bool db_poll(Db *db, Rows **rows, GError **error);

typedef struct {
    const char *channel, *payload;
    int sender; /* the process id of its backend */
} Notification;

/* The next NOTIFY that a poll or a call has taken in, valid until this is called again. */
bool db_next_notification(Db *db, Notification *next);

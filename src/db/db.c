#include "db/db.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/metrics.h"

#include <libpq-fe.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#define LOCK_NOT_AVAILABLE "55P03"

enum { STANDBY_PATIENCE_MS = 500 };

struct DbTransaction {
    Db *db;
    bool open;
};

struct Db {
    DbOptions options;
    PGconn *link;
    DbTransaction transaction;
    GHashTable *prepared;   /* a statement's text to its name */
    bool awaiting;          /* a statement is sent and its end not yet seen */
    Rows *result;           /* of that statement, so far */
    PGnotify *notification; /* the last that was handed out */
    bool unreplicated;      /* it committed, but the server gave up waiting for its standby */
};

Db *db_new(DbOptions options)
{
    Db *db = g_new0(Db, 1);
    db->options = options;
    db->transaction.db = db;
    return db;
}

static void disconnect(Db *db)
{
    g_clear_pointer(&db->link, PQfinish);
    g_clear_pointer(&db->result, PQclear);
    g_clear_pointer(&db->prepared, g_hash_table_unref);
    db->awaiting = db->unreplicated = false;
}

void db_free(Db *db)
{
    disconnect(db);
    PQfreemem(db->notification);
    g_free(db);
}

bool db_is_connected(const Db *db)
{
    return db->link != NULL;
}

bool db_may_be_standby(const Db *db)
{
    return db->options.standby != NULL;
}

int db_socket(const Db *db)
{
    return PQsocket(db->link);
}

static bool fail_unavailable(const Db *db, GError **error)
{
    const char *message = PQerrorMessage(db->link);
    return fail(error, ERR_UNAVAILABLE, "database unavailable: %.*s", (int)strcspn(message, "\n"),
                message);
}

static ErrorCode code_for(const char *state)
{
    /* Connection, rollback, resources, lock timeout, intervention, and a standby. */
    static const char *const passing[] = {"08", "40", "53", "55P03", "57", "25006"};
    if (g_str_has_prefix(state, "ND"))
        return (ErrorCode)g_ascii_strtoll(state + 2, NULL, 10);
    for (size_t i = 0; i < G_N_ELEMENTS(passing); i++)
        if (g_str_has_prefix(state, passing[i]))
            return ERR_UNAVAILABLE;
    return ERR_INTERNAL;
}

static bool check_result(const Db *db, const Rows *result, GError **error)
{
    if (PQresultStatus(result) != PGRES_FATAL_ERROR)
        return true;

    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    if (!state)
        return fail_unavailable(db, error);
    if (g_str_has_prefix(state, "ND"))
        return fail(error, code_for(state), "%s", message);
    return fail(error, code_for(state), "database %s: %s (SQLSTATE %s)",
                code_for(state) == ERR_UNAVAILABLE ? "unavailable" : "error", message, state);
}

/* A commit whose wait for a synchronous standby is cancelled succeeds, with only a warning. That
 * has no SQLSTATE of its own, and its text may be translated. */
static void on_notice(void *data, const PGresult *notice)
{
    Db *db = data;
    if (g_strcmp0(PQresultErrorField(notice, PG_DIAG_SEVERITY_NONLOCALIZED), "WARNING") != 0)
        return;
    /* ANALYZE (SKIP_LOCKED) warns of each table that it skips, as it was asked to. */
    if (!g_strcmp0(PQresultErrorField(notice, PG_DIAG_SQLSTATE), LOCK_NOT_AVAILABLE))
        return;
    db->unreplicated |=
        !g_strcmp0(PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION), "SyncRepWaitForLSN");
    log_warn("the database warns", "text", PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY));
}

/* libpq's own complaint would quote the string, and so perhaps a password. */
static bool check_address(const char *address, GError **error)
{
    PQconninfoOption *parsed = PQconninfoParse(address, NULL);
    const bool valid = parsed || !strpbrk(address, "=:");
    PQconninfoFree(parsed);
    return valid || fail(error, ERR_INVALID,
                         "the database setting is not a libpq connection string, such as "
                         "'host=/run/postgresql dbname=allocd' or 'postgresql://host/allocd'");
}

/* The server gives up a little before we do. A write that ran on could commit after its 503. */
static bool limit_statements(Db *db, GError **error)
{
    const int64_t milliseconds = db->options.timeout / MILLISECOND * 9 / 10;
    return !milliseconds ||
           db_perform(db, "set_config", DB_ARGS("statement_timeout", DB_INT(milliseconds), "false"),
                      error);
}

/* The server's own setting could keep from on_notice what it must hear. */
static bool ask_for_warnings(Db *db, GError **error)
{
    return db_execute(db, "SET client_min_messages = warning", error);
}

static bool open_link(Db *db, GError **error)
{
    if (!check_address(db->options.address, error))
        return false;

    /* The address overrides what stands before it, but not what follows. */
    const char *const names[] = {
        "fallback_application_name", "connect_timeout", "keepalives_idle", "tcp_user_timeout",
        "target_session_attrs",      "dbname",          "client_encoding", NULL};
    const char *const values[] = {
        db->options.application, "2",    "10", "30000", db->options.standby ? "any" : "read-write",
        db->options.address,     "UTF8", NULL};
    db->link = PQconnectdbParams(names, values, true);
    if (PQstatus(db->link) != CONNECTION_OK || PQsetnonblocking(db->link, true) != 0)
        return fail_unavailable(db, error);
    PQsetNoticeReceiver(db->link, on_notice, db);

    const char *encoding = PQparameterStatus(db->link, "server_encoding");
    if (g_strcmp0(encoding, "UTF8") != 0)
        return fail(error, ERR_CONFLICT,
                    "the database's encoding is %s; create it with ENCODING 'UTF8'", encoding);
    return ask_for_warnings(db, error) && limit_statements(db, error) &&
           (!db->options.check || db->options.check(db->options.check_data, db, error));
}

/* An idle connection has something to read only when the server has said goodbye. Finding that out
 * before sending is what lets a write, which is never repeated, succeed after a restart. */
static bool is_alive(const Db *db)
{
    struct pollfd watch = {.fd = PQsocket(db->link), .events = POLLIN};
    while (poll(&watch, 1, 0) > 0)
        if (!PQconsumeInput(db->link))
            return false;
    return PQstatus(db->link) == CONNECTION_OK;
}

static bool open_standby_link(Db *db, GError **error)
{
    DbStandby *standby = db->options.standby;
    const bool is_trial = standby->is_down;
    if (is_trial && atomic_exchange(&standby->is_being_tried, true))
        return fail(error, ERR_UNAVAILABLE, "database unavailable: the standby is down");
    const bool opened = open_link(db, error);
    standby->is_down = !opened;
    if (is_trial)
        standby->is_being_tried = false;
    return opened;
}

bool db_connect(Db *db, GError **error)
{
    if (db->transaction.open)
        return db->link || fail(error, ERR_UNAVAILABLE, "database unavailable: connection lost");
    if (db->link && is_alive(db))
        return true;

    disconnect(db);
    if (db->options.standby ? open_standby_link(db, error) : open_link(db, error))
        return true;
    disconnect(db);
    return false;
}

static bool send_statement(Db *db, const char *sql, DbArgs args, GError **error)
{
    const char *name = db->prepared ? g_hash_table_lookup(db->prepared, sql) : NULL;
    db->awaiting =
        name ? PQsendQueryPrepared(db->link, name, args.count, args.values, NULL, NULL, 0)
        : args.count
            ? PQsendQueryParams(db->link, sql, args.count, NULL, args.values, NULL, NULL, 0)
            : PQsendQuery(db->link, sql);
    return db->awaiting || fail_unavailable(db, error);
}

/* Takes in what has arrived. Of several results it keeps the first error, or else the last. */
static bool receive(Db *db, GError **error)
{
    if (!PQconsumeInput(db->link))
        return fail_unavailable(db, error);

    while (db->awaiting && !PQisBusy(db->link)) {
        Rows *next = PQgetResult(db->link);
        if (!next) {
            db->awaiting = false;
        } else if (db->result && PQresultStatus(db->result) == PGRES_FATAL_ERROR) {
            PQclear(next);
        } else {
            PQclear(db->result);
            db->result = next;
        }
    }
    return true;
}

/* Tells a frozen server from a slow statement, by whether it ignores a new connection too. */
static bool is_silent(const Db *db)
{
    const char *const names[] = {"dbname", "host", "hostaddr", "port", NULL};
    const char *const values[] = {db->options.address, PQhost(db->link), PQhostaddr(db->link),
                                  PQport(db->link), NULL};
    PGconn *probe = PQconnectStartParams(names, values, true);
    bool silent = false;
    PostgresPollingStatusType step =
        PQstatus(probe) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
    while (!silent && (step == PGRES_POLLING_READING || step == PGRES_POLLING_WRITING)) {
        struct pollfd watch = {PQsocket(probe), step == PGRES_POLLING_READING ? POLLIN : POLLOUT};
        silent = poll(&watch, 1, STANDBY_PATIENCE_MS) == 0;
        step = silent ? step : PQconnectPoll(probe);
    }
    PQfinish(probe);
    return silent;
}

static bool await_result(Db *db, GError **error)
{
    const int64_t deadline = clock_steady() + db->options.timeout;
    while (db->awaiting) {
        const int unsent = PQflush(db->link);
        if (unsent < 0)
            return fail_unavailable(db, error);

        struct pollfd watch = {.fd = PQsocket(db->link), .events = POLLIN | (unsent ? POLLOUT : 0)};
        if (db->options.standby && clock_steady() < deadline &&
            poll(&watch, 1, STANDBY_PATIENCE_MS) == 0) {
            if (!is_silent(db))
                continue;
            db->options.standby->is_down = true;
            return fail(error, ERR_UNAVAILABLE, "database unavailable: the standby is silent");
        }
        const int64_t left = MAX(deadline - clock_steady(), 0) / MILLISECOND;
        if (poll(&watch, 1, db->options.timeout ? (int)left : -1) == 0)
            return fail(error, ERR_UNAVAILABLE, "database unavailable: no answer in time");
        if (!receive(db, error))
            return false;
    }
    return true;
}

/* A restore into this database makes its types anew, and a statement that was prepared for the old
 * ones then fails for good, as an internal error. Only the severity ERROR means a rollback: a FATAL
 * or a PANIC may follow the commit. */
static bool is_outdated(const Db *db, const Rows *result)
{
    return db->prepared && !g_strcmp0(PQresultErrorField(result, PG_DIAG_SQLSTATE), "XX000") &&
           !g_strcmp0(PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED), "ERROR");
}

static Rows *take_result(Db *db, GError **error)
{
    g_autoptr(Rows) result = g_steal_pointer(&db->result);

    /* A primary that has become a standby: the next call looks for the new one. */
    const bool is_demoted =
        !db->options.standby && !g_strcmp0(PQresultErrorField(result, PG_DIAG_SQLSTATE), "25006");
    if (is_demoted || is_outdated(db, result))
        shutdown(PQsocket(db->link), SHUT_RDWR);

    /* A failure that leaves the connection open tells the caller that nothing was written. */
    if (db->unreplicated) {
        disconnect(db);
        fail(error, ERR_UNAVAILABLE, "database unavailable: no standby has confirmed the write");
        return NULL;
    }
    return check_result(db, result, error) ? g_steal_pointer(&result) : NULL;
}

static bool prepare(Db *db, const char *sql, GError **error)
{
    if (!db->prepared)
        db->prepared = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    if (g_hash_table_contains(db->prepared, sql))
        return true;

    g_autofree char *name = g_strdup_printf("s%u", g_hash_table_size(db->prepared));
    db->awaiting = PQsendPrepare(db->link, name, sql, 0, NULL);
    if (!(db->awaiting || fail_unavailable(db, error)) || !await_result(db, error)) {
        disconnect(db);
        return false;
    }
    g_autoptr(Rows) result = take_result(db, error);
    if (result)
        g_hash_table_insert(db->prepared, g_strdup(sql), g_steal_pointer(&name));
    return result != NULL;
}

/* Leaves its result in `db`. */
static bool run_statement(Db *db, const char *sql, DbArgs args, GError **error)
{
    if (!db_connect(db, error) || (db->options.prepares && args.count && !prepare(db, sql, error)))
        return false;
    const int64_t began = clock_steady();
    if (!send_statement(db, sql, args, error) || !await_result(db, error)) {
        disconnect(db);
        return false;
    }
    metric_database_call(clock_steady() - began);
    return true;
}

Rows *db_query(Db *db, const char *sql, DbArgs args, GError **error)
{
    const bool was_prepared = db->prepared && g_hash_table_contains(db->prepared, sql);
    if (!run_statement(db, sql, args, error))
        return NULL;

    /* The statement was rolled back, so it is harmless to repeat on a new connection. */
    if (was_prepared && !db->transaction.open && is_outdated(db, db->result)) {
        disconnect(db);
        if (!run_statement(db, sql, args, error))
            return NULL;
    }
    return take_result(db, error);
}

bool db_execute(Db *db, const char *sql, GError **error)
{
    g_autoptr(Rows) rows = db_query(db, sql, DB_NO_ARGS, error);
    return rows != NULL;
}

static char *call_text(const char *function, DbArgs args)
{
    GString *sql = g_string_new("SELECT * FROM ");
    g_string_append_printf(sql, "%s(", function);
    for (int i = 1; i <= args.count; i++)
        g_string_append_printf(sql, i > 1 ? ",$%d" : "$%d", i);
    return g_string_free(g_string_append_c(sql, ')'), FALSE);
}

Rows *db_call(Db *db, const char *function, DbArgs args, GError **error)
{
    g_autofree char *sql = call_text(function, args);
    return db_query(db, sql, args, error);
}

bool db_perform(Db *db, const char *function, DbArgs args, GError **error)
{
    g_autoptr(Rows) rows = db_call(db, function, args, error);
    return rows != NULL;
}

DbTransaction *db_begin(Db *db, DbMode mode, GError **error)
{
    g_assert(!db->transaction.open);
    db->transaction.open =
        db_execute(db,
                   mode == DB_SNAPSHOT ? "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
                                       : "BEGIN ISOLATION LEVEL READ COMMITTED",
                   error);
    return db->transaction.open ? &db->transaction : NULL;
}

bool db_commit(DbTransaction *transaction, GError **error)
{
    g_autoptr(Rows) result = db_query(transaction->db, "COMMIT", DB_NO_ARGS, error);
    transaction->open = false;
    return result && (g_str_equal(PQcmdStatus(result), "COMMIT") ||
                      fail(error, ERR_INTERNAL, "the transaction had failed and was rolled back"));
}

void db_end(DbTransaction *transaction)
{
    if (transaction->open && !db_execute(transaction->db, "ROLLBACK", NULL))
        disconnect(transaction->db);
    transaction->open = false;
}

bool db_send(Db *db, const char *sql, DbArgs args, GError **error)
{
    return send_statement(db, sql, args, error) &&
           (PQflush(db->link) == 0 || fail_unavailable(db, error));
}

bool db_poll(Db *db, Rows **rows, GError **error)
{
    return receive(db, error) &&
           (db->awaiting || !db->result || (*rows = take_result(db, error)) != NULL);
}

bool db_next_notification(Db *db, Notification *next)
{
    PQfreemem(db->notification);
    const PGnotify *taken = db->notification = db->link ? PQnotifies(db->link) : NULL;
    if (taken)
        *next = (Notification){taken->relname, taken->extra, taken->be_pid};
    return taken != NULL;
}

#include "db/migrate.h"

#include "base/embedded.h"

#define MIGRATIONS "sql/migrations/"

typedef struct {
    int version;
    bool same_functions;
} Installed;

/* The number in a migration's name; 0 for any other file. */
static int version_of(const EmbeddedFile *file)
{
    return g_str_has_prefix(file->path, MIGRATIONS)
               ? (int)g_ascii_strtoll(file->path + sizeof MIGRATIONS - 1, NULL, 10)
               : 0;
}

static bool holds_functions(const EmbeddedFile *file)
{
    return g_str_has_prefix(file->path, "sql/") && !version_of(file);
}

static int latest_version(void)
{
    int latest = 0;
    for (const EmbeddedFile *file = embedded_files; file->path; file++)
        latest = MAX(latest, version_of(file));
    return latest;
}

static char *functions_checksum(void)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    for (const EmbeddedFile *file = embedded_files; file->path; file++)
        if (holds_functions(file))
            g_checksum_update(sum, (const guchar *)file->text, -1);
    return g_strdup(g_checksum_get_string(sum));
}

static bool read_installed(Db *db, Installed *installed, GError **error)
{
    *installed = (Installed){0};
    g_autoptr(Rows) found =
        db_query(db,
                 "SELECT has_schema_privilege(n.oid, 'USAGE') AS usable,"
                 "       quote_ident(current_user) AS role"
                 "  FROM pg_namespace n JOIN pg_proc p ON p.pronamespace = n.oid"
                 " WHERE n.nspname = 'api' AND p.proname = 'schema_version'",
                 DB_NO_ARGS, error);
    if (!found || rows_count(found) == 0)
        return found != NULL;
    if (!rows_bool(found, 0, "usable"))
        return fail(error, ERR_CONFLICT,
                    "this database role may not call allocd's functions; "
                    "run GRANT allocd_worker TO %s",
                    rows_text(found, 0, "role"));

    g_autoptr(Rows) row = db_call(db, "api.schema_version", DB_NO_ARGS, error);
    if (!row)
        return false;
    g_autofree char *checksum = functions_checksum();
    installed->version = (int)rows_int(row, 0, "version");
    installed->same_functions = !g_strcmp0(rows_text(row, 0, "functions_checksum"), checksum);

    return installed->version <= latest_version() ||
           fail(error, ERR_CONFLICT,
                "the database has schema version %d, and this allocd knows only up to %d; "
                "run a newer allocd",
                installed->version, latest_version());
}

bool schema_check(G_GNUC_UNUSED const void *unused, Db *db, GError **error)
{
    Installed installed;
    if (!read_installed(db, &installed, error))
        return false;
    if (installed.version < latest_version())
        return fail(error, ERR_CONFLICT,
                    "the database has schema version %d, and this allocd needs %d; "
                    "run `allocd migrate`",
                    installed.version, latest_version());
    return installed.same_functions ||
           fail(error, ERR_CONFLICT,
                "the database has the functions of another allocd build; run `allocd migrate`");
}

static bool load(Db *db, const EmbeddedFile *file, GError **error)
{
    return db_execute(db, file->text, error) || fail_within(error, "%s", file->path);
}

/* Functions run as their owner, so a superuser or a member of the owning role must make them as
 * that role. The default search path would also take in a schema that is named like the role. */
static bool act_as_owner(Db *db, GError **error)
{
    return db_execute(db,
                      "SET LOCAL search_path = pg_catalog, pg_temp;"
                      "SELECT set_config('role', pg_get_userbyid(nspowner), true) FROM pg_namespace"
                      " WHERE nspname = 'api' AND pg_has_role(nspowner, 'MEMBER')",
                      error);
}

static bool upgrade(Db *db, int from, GError **error)
{
    /* JIT would compile a repair's statements anew for each allocation. */
    if (!db_execute(db, "SET LOCAL jit = off", error))
        return false;
    if (!act_as_owner(db, error))
        return false;
    for (const EmbeddedFile *file = embedded_files; file->path; file++)
        if (version_of(file) > from && !load(db, file, error))
            return false;
    for (const EmbeddedFile *file = embedded_files; file->path; file++)
        if (holds_functions(file) && !load(db, file, error))
            return false;

    g_autofree char *checksum = functions_checksum();
    return db_perform(db, "state.record_schema", DB_ARGS(DB_INT(latest_version()), checksum),
                      error);
}

bool schema_migrate(Db *db, SchemaChange *change, GError **error)
{
    g_autoptr(DbTransaction) transaction = db_begin(db, DB_WRITE, error);
    Installed installed;

    /* The lock's key is "allocd" in ASCII. */
    if (!transaction || !db_execute(db, "SELECT pg_advisory_xact_lock(107118303601508)", error) ||
        !read_installed(db, &installed, error))
        return false;

    *change = (SchemaChange){.from = installed.version,
                             .to = latest_version(),
                             .functions_loaded =
                                 installed.version < latest_version() || !installed.same_functions};
    return (!change->functions_loaded || upgrade(db, installed.version, error)) &&
           db_commit(transaction, error);
}

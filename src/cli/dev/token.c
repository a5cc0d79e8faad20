#include "cli/dev/token.h"

#include "base/id.h"
#include "cli/dev/postgres.h"
#include "db/db.h"

#include <string.h>

enum { MAX_FILE_SIZE = 1024 };

static bool bootstrap(Db *db, const Secret *secret, GError **error)
{
    const Digest digest = digest_of(secret, strlen(secret));
    g_autoptr(DbTransaction) transaction = db_begin(db, DB_WRITE, error);
    return transaction && db_perform(db, "allocd.reset_acl_bootstrap", DB_NO_ARGS, error) &&
           db_perform(db, "api.token_bootstrap", DB_ARGS(digest.hex), error) &&
           db_commit(transaction, error);
}

Secret *token_obtain(const Workspace *workspace, GError **error)
{
    g_autofree char *address = postgres_address(workspace, POSTGRES_ADMINISTRATOR);
    g_autoptr(Db) db = db_new((DbOptions){.address = address, .application = "allocd dev"});
    g_autofree char *path = workspace_data_path(workspace, "token");

    g_autoptr(Secret) kept = file_read_text(path, MAX_FILE_SIZE, NULL);
    if (kept) {
        g_strstrip(kept);
        const Digest digest = digest_of(kept, strlen(kept));
        g_autoptr(Rows) row = db_call(db, "api.token_is_management", DB_ARGS(digest.hex), error);
        if (!row)
            return NULL;
        if (rows_bool(row, 0, "management"))
            return g_steal_pointer(&kept);
    }

    /* A revoked secret stays revoked. The file comes first, so that no token is ever unknown. */
    const Id id = id_random();
    g_autoptr(Secret) secret = g_strdup(id.text);
    return file_replace(path, secret, 0600, error) && bootstrap(db, secret, error)
               ? g_steal_pointer(&secret)
               : NULL;
}

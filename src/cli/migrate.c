#include "db/migrate.h"
#include "cli/command.h"

#include <stdio.h>

static bool migrate(const Settings *settings, GError **error)
{
    g_autoptr(Db) db = db_new((DbOptions){.address = settings_text(settings, "database"),
                                          .application = "allocd migrate"});
    SchemaChange change;
    if (!schema_migrate(db, &change, error))
        return false;

    if (change.from < change.to)
        printf("Migrated the schema from version %d to %d.\n", change.from, change.to);
    else if (change.functions_loaded)
        printf("Loaded this build's functions; the schema stays at version %d.\n", change.to);
    else
        printf("The schema is up to date, at version %d.\n", change.to);
    return true;
}

const Command migrate_command = {
    .usage = {.name = "migrate",
              .summary = "Create or upgrade the schema",
              .settings = (const Setting[]){DATABASE_SETTING, {0}}},
    .run = migrate,
};

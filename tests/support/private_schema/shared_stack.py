"""Emptying the shared stack between tests."""

# Keeps the tables that number writes, so indexes only ever rise, and the rows that a new stack has.
# A DELETE from an empty table would still have its triggers compiled.
EMPTY_TABLES = """
    DO $$
    DECLARE
        kept CONSTANT name[] := '{schema_history, counter, table_indexes, changes, bootstrap,
                                  namespaces, tokens, key_check, heartbeat_watch,
                                  signing_keys, history_horizon, counters, gauges,
                                 index_gaps, setting_claims, partitions, last_removal}';
        pending regclass[] := ARRAY(SELECT oid FROM pg_class
                                     WHERE relnamespace = 'state'::regnamespace AND relkind = 'r'
                                       AND relname <> ALL (kept) ORDER BY relname <> 'allocs', oid);
        attempts integer := cardinality(pending) ^ 2;
        has_rows boolean;
    BEGIN
        PERFORM state.write_index();
        WHILE pending <> '{}' LOOP
            BEGIN
                EXECUTE format('SELECT EXISTS (SELECT FROM %%s)', pending[1]) INTO has_rows;
                IF has_rows THEN
                    EXECUTE format('DELETE FROM %%s', pending[1]);
                END IF;
            EXCEPTION WHEN foreign_key_violation THEN
                attempts := attempts - 1;
                IF attempts < 0 THEN RAISE; END IF;
                pending := pending || pending[1];
            END;
            pending := pending[2:];
        END LOOP;
    END $$;
    DELETE FROM state.tokens WHERE secret_digest <> sha256(convert_to(%s, 'UTF8'));
    DELETE FROM state.namespaces WHERE name <> 'default';
"""


def empty_tables(db, kept_token):
    db.sql(EMPTY_TABLES, kept_token)

"""The write counter and the log of changes."""
from private_schema.queries import first

# The most records of one kind that a step of a large write has.
STEP_ROWS = 100


def lock_counter(connection):
    """Waits for every write that is running, and holds up each later one."""
    connection.sql("SELECT state.write_index()")


def is_waiting_to_write_transitions(db):
    return db.sql("SELECT FROM pg_stat_activity"
                  " WHERE wait_event_type = 'Lock' AND query ~ 'api.transitions_step'")


def last_index(db):
    return first(db, "SELECT last_index FROM state.counter")


def counter_row(db):
    return db.sql("TABLE state.counter")


def allocs_index(db):
    return first(db, "SELECT state.table_index('allocs')")


def time_since_last_write(db):
    return first(db, "SELECT now() - taken_at FROM state.counter")


def lift_counter_past(db, index):
    db.sql("SELECT state.write_index(%s)", index)


def take_indexes(db, count):
    db.sql("SELECT state.take_indexes(%s)", count)


def make_index_gap(db):
    db.sql("SELECT api.changes_begin(last_index + 1) FROM state.counter")


def forget_all_changes_but_the_last(db):
    db.sql("DELETE FROM state.changes WHERE index < (SELECT last_index FROM state.counter)")


def overfill_and_prune_changes(db):
    db.sql("DO $$ BEGIN FOR n IN 1..10100 LOOP PERFORM state.log_change('allocs', '{}');"
           " END LOOP; END $$; SELECT api.changes_prune()")


def oldest_change_and_count(db):
    return db.sql("SELECT min(index), count(*) FROM state.changes")[0]


def lose_namespace_without_trace(db, name, index):
    """Takes the database back to `index`, after which only that namespace was written."""
    db.sql("""SET session_replication_role = replica;
              DELETE FROM state.namespaces WHERE name = %s;
              DELETE FROM state.changes WHERE index > %s;
              UPDATE state.table_indexes SET last_index = least(last_index, %s);
              UPDATE state.counter SET last_index = %s""", name, index, index, index)

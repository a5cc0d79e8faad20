"""History, its partitions and its retention."""
import json

from durations import HOUR
from private_schema.queries import first

LOCK_PRUNING = "SELECT pg_advisory_xact_lock('state.alloc_history'::regclass::integer, 0);"


def lock_history_pruning(connection):
    connection.sql(LOCK_PRUNING)


def age_history(db, days):
    """Makes all that has been recorded so much older."""
    db.sql(LOCK_PRUNING + """
        SELECT state.ensure_partition('state.alloc_history', replaced_at - age)
          FROM unnest(ARRAY(SELECT DISTINCT replaced_at FROM state.alloc_history)) AS replaced_at;
        SELECT state.ensure_partition('state.task_events', recorded_at - age)
          FROM unnest(ARRAY(SELECT DISTINCT recorded_at FROM state.task_events)) AS recorded_at;
        SELECT state.write_index() WHERE EXISTS (SELECT FROM state.allocs);
        SET LOCAL session_replication_role = replica;
        UPDATE state.allocs SET recorded_at = recorded_at - age;
        SET LOCAL session_replication_role = DEFAULT;
        UPDATE state.alloc_history
           SET recorded_at = recorded_at - age, replaced_at = replaced_at - age;
        UPDATE state.task_events SET recorded_at = recorded_at - age;
        UPDATE state.collected_allocs SET collected_at = collected_at - age;
        UPDATE state.audit SET at = at - age;
        UPDATE state.history_horizon SET recorded_at = recorded_at - age;
        UPDATE state.partitions SET swept_to = swept_to - age
    """.replace("- age", f"- interval '{days} days'"))


def prune_history(db, retention=90 * 24 * HOUR):
    """One batch, as a worker does it. Tells whether there is more."""
    return first(db, LOCK_PRUNING + "SELECT more FROM api.history_prune(%s)", retention)


def tend_partitions(db):
    """As a worker does it, until there is no more to do. Gives the number of steps."""
    steps = 0
    while first(db, LOCK_PRUNING + "SELECT api.partitions_tend()"):
        steps += 1
    return steps


def replace_alloc(db, record):
    """Writes all of the allocation anew, as only a writer in SQL can."""
    db.sql("""UPDATE state.allocs SET document = %s::jsonb - 'Job', details = '{}',
                                      task_states = NULL WHERE id = %s""",
           json.dumps(record), record["ID"])


def count_collected(db):
    return first(db, "SELECT count(*) FROM state.collected_allocs")


def count_stored_states(db):
    """Also those that retention hides."""
    return first(db, "SELECT count(*) FROM state.alloc_states")


def stored_state_sizes(db):
    """The bytes of each row of history, oldest first."""
    return first(db, "SELECT array_agg(pg_column_size(h) ORDER BY id) FROM state.alloc_history h")


def history_writes_of(connection, write):
    """How many rows of history `write()` inserts, and how many it updates or deletes."""
    query = """SELECT sum(n_tup_ins), sum(n_tup_upd + n_tup_del) FROM pg_stat_xact_user_tables
                WHERE relid IN (SELECT relid FROM pg_partition_tree('state.alloc_history'))"""
    before, = connection.sql(query)
    write()
    return tuple(after - was for after, was in zip(connection.sql(query)[0], before))


def history_partitions(db):
    return first(db, "SELECT ARRAY(SELECT relid::text FROM pg_partition_tree('state.alloc_history')"
                     " WHERE isleaf ORDER BY 1)")


def replace_history_partitions(db, *days):
    """Drops them all, and makes one for each of these days from now."""
    for name in history_partitions(db):
        db.sql(f"DROP TABLE {name}")
    for day in days:
        db.sql("SELECT state.ensure_partition('state.alloc_history', now() + %s::interval)",
               f"{day} days")


def partition_span(db, retention):
    return first(db, "SELECT state.partition_span(%s)", retention)


def set_horizon(db, from_now):
    db.sql("UPDATE state.history_horizon SET recorded_at = now() + %s::interval", from_now)


def catch_all_partitions(db):
    """What docs/operating/availability.md has a logical subscriber do."""
    for table in "alloc_history", "task_events":
        db.sql(f"CREATE TABLE state.{table}_rest PARTITION OF state.{table} DEFAULT")


def plant_long_history(db, allocations, from_day, to_day=0):
    """Collected allocations, born evenly between so many days ago, with four states and four events
    each, in partitions of a week. The states have no documents."""
    if not first(db, "SELECT EXISTS (SELECT FROM state.alloc_history)"):
        replace_history_partitions(db, *range(-90, 2))
    db.sql("""
        CREATE TEMPORARY TABLE past AS
        SELECT md5(born::text)::uuid AS id, step, born, born + step * interval '10 minutes' AS at,
               'team' || n %% 10 AS namespace, 'job' || n %% 500 AS job,
               md5((n %% 200)::text)::uuid AS node
          FROM (VALUES (%s, %s::float8, %s)) AS given (count, first_day, last_day),
               generate_series(1, count) AS n, generate_series(0, 3) AS step,
               LATERAL (SELECT now() - interval '1 hour' - interval '1 day'
                               * (first_day - (first_day - last_day) * n / count) AS born) AS b
         ORDER BY at;
        INSERT INTO state.alloc_history (
            id, alloc_id, index, modify_index, recorded_at, replaced_at, changed_at, ended_at,
            event, namespace, job_id, job_version, task_group, name, node_id, deployment_id,
            client_status, cpu, memory_mb, created_at, depth, is_keyframe, document)
        SELECT nextval('state.state_ids'), id, (SELECT state.last_index()), step, at,
               at + interval '10 minutes', at, at + interval '10 minutes',
               CASE step WHEN 3 THEN 'AllocationDeleted'
                         ELSE 'AllocationUpdated' END::state.alloc_event,
               namespace, job, 0, 'g', job, node, '',
               ('{pending,running,failed,failed}'::allocd.client_status[])[step + 1], 100, 128,
               born, step, false, '{}'
          FROM past;
        INSERT INTO state.task_events (alloc_id, task, time, type, at, about, recorded_at,
                                       namespace, job_id, fails_task)
        SELECT id, 't', extract(epoch FROM at) * 1e9, 'Restarting', at, at,
               at + interval '1 second', namespace, job, step = 3
          FROM past;
        ANALYZE state.alloc_history, state.task_events""", allocations, from_day, to_day)


def age_setting_claims(db, interval, longer_than=0):
    db.sql("UPDATE state.setting_claims SET renewed_at = renewed_at - %s::interval"
           " WHERE value > %s", interval, longer_than)

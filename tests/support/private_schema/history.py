"""History and its retention."""
from durations import HOUR
from private_schema.queries import first


def lock_history_pruning(connection):
    connection.sql("SELECT pg_advisory_xact_lock('state.alloc_history'::regclass::integer, 0)")


def age_history(db, days):
    """Makes all that has been recorded so much older."""
    db.sql("""UPDATE state.alloc_history SET recorded_at = recorded_at - %s::interval;
              UPDATE state.task_events SET recorded_at = recorded_at - %s::interval;
              UPDATE state.collected_allocs SET collected_at = collected_at - %s::interval;
              UPDATE state.audit SET at = at - %s::interval""", *[f"{days} days"] * 4)


def prune_history(db, retention=90 * 24 * HOUR):
    """One batch, as a worker does it. Tells whether there is more."""
    return first(db, """SELECT pg_advisory_xact_lock('state.alloc_history'::regclass::integer, 0);
                        SELECT more FROM api.history_prune(%s)""", retention)


def count_snapshots(db):
    return first(db, "SELECT count(*) FROM state.alloc_snapshots")


def plant_long_history(db):
    """250,000 allocations over 80 days, with four states and four events each, and no snapshots."""
    db.sql("""
        CREATE TEMPORARY TABLE past AS
        SELECT md5(n::text)::uuid AS id, step, born, born + step * interval '10 minutes' AS at,
               'team' || n % 10 AS namespace, 'job' || n % 500 AS job,
               md5((n % 200)::text)::uuid AS node
          FROM generate_series(1, 250000) AS n, generate_series(0, 3) AS step,
               LATERAL (SELECT now() - (250000 - n) * interval '27 seconds' AS born) AS b;
        INSERT INTO state.alloc_history (
            alloc_id, index, modify_index, recorded_at, changed_at, ended_at, event_type, gone,
            namespace, job_id, job_version, task_group, name, node_id, client_status, cpu,
            memory_mb, created_at)
        SELECT id, 1, step, at, at, at + interval '10 minutes', 'AllocationUpdated', step = 3,
               namespace, job, 0, 'g', job, node,
               ('{pending,running,failed,failed}'::allocd.client_status[])[step + 1], 100, 128, born
          FROM past;
        INSERT INTO state.task_events (alloc_id, task, time, type, at, namespace, job_id,
                                       fails_task)
        SELECT id, 't', step, 'Restarting', at, namespace, job, step = 3 FROM past;
        ANALYZE state.alloc_history, state.task_events""")


def age_setting_claims(db, interval, longer_than=0):
    db.sql("UPDATE state.setting_claims SET renewed_at = renewed_at - %s::interval"
           " WHERE value > %s", interval, longer_than)

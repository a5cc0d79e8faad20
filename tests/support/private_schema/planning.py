"""The scheduler's queue, its reads and its steps."""
from contextlib import closing, contextmanager

from polling import wait_until
from private_schema.faults import checking
from private_schema.queries import first

PAUSE_LOCK = 8


def is_scheduler_idle(db):
    """Whether no job is due or claimed, and none that is blocked has new room to try."""
    return first(db, """SELECT NOT EXISTS (SELECT FROM state.eval_queue
                                            WHERE due_at <= now() OR lease IS NOT NULL
                                               OR is_asked AND due_at IS NOT NULL)
                               AND NOT EXISTS (SELECT FROM state.wants_with_room(0))
                               AND NOT EXISTS (SELECT FROM state.system_rounds)""")


def queued_jobs(db):
    return [job for job, in db.sql("SELECT job_id FROM state.eval_queue")]


def leases(db):
    return [lease for lease, in
            db.sql("SELECT lease::text FROM state.eval_queue WHERE lease IS NOT NULL")]


def expire_leases(db, held):
    db.sql("SELECT state.write_index();"
           " UPDATE state.eval_queue SET due_at = now() WHERE lease::text = ANY (%s)", held)


def wake_schedulers(db):
    db.sql("SELECT state.log_topic('room')")


def skip_delay(db, job):
    """The job's next try is due at once."""
    db.sql("""SELECT state.log_topic('room');
              UPDATE state.eval_queue SET due_at = now(), not_before = NULL
               WHERE job_id = %s AND lease IS NULL AND tries > 0""", job)


def make_evals_due(db):
    db.sql("UPDATE state.evals SET document = document - 'WaitUntil' WHERE status = 'pending'")


def refusing_allocs_of(db, job):
    return checking(db, "state.allocs", "job_id <> %s", job)


@contextmanager
def replacing(db, function, old, new):
    text = first(db, "SELECT pg_get_functiondef(%s::regproc)", function)
    assert old in text
    db.sql(text.replace(old, new))
    try:
        yield
    finally:
        db.sql(text)


@contextmanager
def pausing_steps(db, job):
    """Holds each step of the job's plans before it takes the counter. Gives a function that waits
    for one to be held, and gives the ids of the backends that are."""
    def held():
        return [pid for pid, in db.sql(
            "SELECT pid FROM pg_locks WHERE objid = %s AND NOT granted", PAUSE_LOCK)]

    pause = f"""\nBEGIN
        SET LOCAL lock_timeout = 0;
        PERFORM pg_advisory_xact_lock_shared({PAUSE_LOCK}) WHERE job = '{job}';\n"""
    with replacing(db, "api.plan_apply", "\nBEGIN\n", pause), closing(db.connect()) as holder:
        holder.cursor().execute("SELECT pg_advisory_lock(%s)", [PAUSE_LOCK])
        yield lambda: wait_until(held, what="a step to be held")


@contextmanager
def holding_stops(db):
    """No stop or purge takes a step after its first."""
    with closing(db.connect()) as holder:
        holder.cursor().execute("SELECT state.lock_pass('state.job_stops', waits => true)")
        yield


@contextmanager
def counting_allocs_read(db):
    """Gives a function for the number of allocations that schedulers have read."""
    db.sql("CREATE SEQUENCE public.allocs_read MINVALUE 0 START 0;"
           " SELECT nextval('public.allocs_read')")
    try:
        with replacing(db, "api.allocs_to_plan", "AND state.is_own(a)",
                       "AND state.is_own(a) AND nextval('public.allocs_read') > p.cpu * 0"):
            yield lambda: first(db, "SELECT last_value FROM public.allocs_read")
    finally:
        db.sql("DROP SEQUENCE public.allocs_read")


def recorded_usage(db):
    """By node: the CPU, memory and ports that the scheduler takes to be in use."""
    return {node: (cpu, memory, sorted(ports)) for node, cpu, memory, ports in db.sql(
        "SELECT node_id, used_cpu, used_memory_mb, used_ports FROM state.node_room")}

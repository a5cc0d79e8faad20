"""Evaluations, jobs and collection."""
import json
from contextlib import contextmanager

from durations import HOUR
from private_schema.faults import checking


def insert_evals(db, *members):
    """A complete evaluation for each dict of members."""
    db.sql("INSERT INTO state.evals (document) SELECT jsonb_array_elements(%s)", json.dumps(
        [{"Namespace": "default", "JobID": "web", "Status": "complete", **each}
         for each in members]))


def eval_due_times(db):
    return [moment for moment, in db.sql("SELECT wait_until FROM state.evals")]


def age_job(db, name, hours):
    db.sql("UPDATE state.jobs SET document = jsonb_set(document, '{SubmitTime}',"
           " to_jsonb(state.now_ns() - %s)) WHERE id = %s", hours * HOUR, name)


def collect_finished(db):
    """The workers' periodic collection, with no least age."""
    while db.sql("SELECT api.collect(0, true)") == [(True,)]:
        pass


@contextmanager
def holding_evals(db):
    """Keeps new evaluations pending."""
    db.sql("""CREATE FUNCTION public.hold() RETURNS trigger LANGUAGE plpgsql
              AS $$ BEGIN NEW.wait_until := now() + interval '1 hour'; RETURN NEW; END $$;
              CREATE TRIGGER tests_hold BEFORE INSERT ON state.evals
              FOR EACH ROW EXECUTE FUNCTION public.hold()""")
    try:
        yield
    finally:
        db.sql("DROP FUNCTION public.hold CASCADE")


def failing_eval_writes(db):
    return checking(db, "state.evals", "false")


def slow_eval_writes(db, seconds):
    return checking(db, "state.evals", "pg_sleep(%s) IS NOT NULL", seconds)

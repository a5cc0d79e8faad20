"""Gives allocations a past, and reads it back."""
import time

from alloc_records import load
from durations import SECOND
from replies import ok


def hours_ago(hours):
    return int(time.time() - hours * 3600) * SECOND


def changed(alloc, **members):
    """The allocation's next record."""
    return {**alloc, "ModifyIndex": alloc["ModifyIndex"] + 1, **members}


def change(stack, alloc, **members):
    return load(stack, [changed(alloc, **members)])[0]


def task_states(*events, state="running", **members):
    return {"t": {"State": state, "Events": list(events), **members}}


def drop(stack, *allocs):
    """As a mirror does when Nomad has collected them."""
    stack.sql("SELECT api.mirror_drop_allocs(%s::uuid[])", [each["ID"] for each in allocs])


def history_of(stack, alloc, **options):
    return ok(stack.get(f"/v1/allocation/{alloc['ID']}/history", **options)).json()


def age_history(stack, days):
    """Makes all that has been recorded so much older."""
    stack.sql("""UPDATE state.alloc_history SET recorded_at = recorded_at - %s::interval;
                 UPDATE state.task_events SET recorded_at = recorded_at - %s::interval;
                 UPDATE state.collected_allocs SET collected_at = collected_at - %s::interval;
                 UPDATE state.audit SET at = at - %s::interval""", *[f"{days} days"] * 4)


def prune(stack):
    """One batch, as a worker with the default retention does. Tells whether there is more."""
    return stack.sql("""SELECT pg_advisory_xact_lock('state.alloc_history'::regclass::integer, 0);
                        SELECT more FROM api.history_prune(%s)""", 90 * 86400 * SECOND)[0][0]

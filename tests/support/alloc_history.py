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


def history_of(stack, alloc, **options):
    return ok(stack.get(f"/v1/allocation/{alloc['ID']}/history", **options)).json()

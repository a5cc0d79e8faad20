"""The events in agents' reports are each kept once, in order, at a cost that does not grow."""
import json
from contextlib import closing

import pytest

from alloc_history import hours_ago, task_states
from alloc_records import load, sample
from durations import SECOND
from fake_node import add_node, place
from job_specs import sized
from private_schema.history import age_history, prune_history
from private_schema.task_events import rows_read_to_record

CLOCKS = {"right": lambda start, n: start + n * SECOND,
          "ahead": lambda start, n: start + (3 * 3600 + n) * SECOND,
          "far ahead": lambda start, n: start + (100 * 3600 + n) * SECOND,
          "stopped": lambda start, n: start,
          "none": lambda start, n: 0}


class Task:
    def __init__(self, stack, clock="right"):
        self.stack, self.node, self.start = stack, add_node(stack), hours_ago(2)
        self.alloc, = place(stack, sized())
        self.clock = CLOCKS[clock]

    def states(self, numbers):
        return task_states(*({"Type": "Driver", "Time": self.clock(self.start, n),
                              "DisplayMessage": str(n)} for n in numbers))

    def report(self, *windows):
        for numbers in windows:
            self.node.report("running", self.alloc, TaskStates=self.states(numbers))

    def recorded(self):
        return [int(message) for message, in self.stack.sql(
            "SELECT message FROM allocd.task_events ORDER BY about, id")]


@pytest.mark.parametrize("clock", ["right", "ahead", "far ahead"])
def test_a_report_that_comes_again_or_late_doubles_no_event(stack, clock):
    task = Task(stack, clock)
    task.report(range(3), range(5), range(3), range(5), range(4, 14), range(5), range(6, 16))
    assert task.recorded() == [*range(16)]


@pytest.mark.parametrize("clock", CLOCKS)
def test_a_report_may_have_more_than_ten_events(stack, clock):
    task = Task(stack, clock)
    task.report(range(3), range(25), range(25), range(17, 27), range(20, 40))
    assert task.recorded() == [*range(40)]


def test_pruned_events_do_not_come_back_with_the_next_report(stack):
    task = Task(stack)
    task.report(range(3))
    age_history(stack, 91)
    prune_history(stack)
    task.report(range(5))
    assert task.recorded() == [3, 4]


@pytest.mark.parametrize("first", [293, 400], ids=["overlapping", "after a gap"])
def test_a_task_with_a_long_past_costs_no_more(stack, first):
    task = Task(stack)
    task.report(range(300))
    with closing(stack.connect()) as connection, connection:
        states = json.dumps(task.states(range(first, first + 10)))
        assert rows_read_to_record(connection, task.alloc, states) <= 20
    assert task.recorded() == sorted({*range(300), *range(first, first + 10)})


def test_each_of_nomads_events_has_its_own_values(stack):
    allocs = load(stack, sample("allocations.json"))
    assert stack.sql("""SELECT alloc_id, task, type, message, coalesce(signal, 0), fails_task,
                               coalesce(details, '{}') FROM allocd.task_events
                         ORDER BY alloc_id, task, about, id""") == [
        (alloc["ID"], name, event["Type"], event["DisplayMessage"], event["Signal"],
         event["FailsTask"], event["Details"] or {})
        for alloc in sorted(allocs, key=lambda each: each["ID"])
        for name, state in sorted((alloc.get("TaskStates") or {}).items())
        for event in state["Events"] or []]

"""Records of old releases, and odd ones: their resources, times and events, and the CLI on them."""
import itertools
import json
from datetime import datetime, timezone

import pytest

from alloc_history import change, changed, hours_ago, task_states
from alloc_records import SHOP, allocation, load, new_id, sample
from durations import SECOND
from fake_node import add_node
from job_runs import fetch, register
from job_specs import sized
from private_schema.ingest import drop
from replies import ok
from sql_cookbook import as_reader

THEN = 1523490000 * SECOND + 1
GO_ZERO = -6795364578871345152  # time.Time{}.UnixNano()
NO_TIMES = [0, None, GO_ZERO, -1, 2**63 - 1, hours_ago(-24 * 400)]


def at(seconds):
    return datetime.fromtimestamp(THEN // SECOND + seconds, timezone.utc)


def history(stack, columns):
    return as_reader(stack,
                     f"SELECT {columns} FROM allocd.allocation_history ORDER BY modify_index")


def stub(**members):
    return {name: value for name, value in allocation(**members).items()
            if name not in ("Job", "AllocModifyIndex", "Metrics")}


def amounts(cpu, memory):
    return {"CPU": cpu, "MemoryMB": memory}


def test_every_form_of_resources_is_read(stack):
    asks = {"TaskGroups": [
        {"Name": name,
         "Tasks": [{"Resources": amounts(100, 200)}, {"Resources": amounts(150, 312)}]}
        for name in ("other", "g")]}
    forms = [{"AllocatedResources": {"Tasks": {"t": {"Cpu": {"CpuShares": 250},
                                                     "Memory": {"MemoryMB": 512}}}},
              "Resources": amounts(1, 1)},
             {"TaskResources": {"a": amounts(100, 200), "b": amounts(150, 312)}},
             {"TaskResources": {"a": amounts(250, 512)}, "AllocatedResources": {"Tasks": None}},
             {"Resources": amounts(250, 512)},
             {"Resources": amounts(250, 512), "TaskResources": {"a": {}}},
             {"Job": asks}]
    load(stack, [allocation(**form) for form in forms])
    assert history(stack, "cpu_mhz, memory_mb") == [(250, 512)] * len(forms)


def test_a_list_gives_old_resources_in_the_present_form(stack):
    network = {"IP": "10.0.0.1", "DynamicPorts": [{"Label": "http", "Value": 80}]}
    load(stack, [allocation(TaskResources={"t": {**amounts(250, 512), "Networks": [network]}},
                            SharedResources={"DiskMB": 300})])
    listed, = ok(stack.get("/v1/allocations?resources=true")).json()
    assert listed["AllocatedResources"] == {
        "Tasks": {"t": {"Cpu": {"CpuShares": 250}, "Memory": {"MemoryMB": 512},
                        "Networks": [network]}},
        "Shared": {"DiskMB": 300, "Networks": None,
                   "Ports": [{"HostIP": "10.0.0.1", "Label": "http", "Value": 80}]}}


def test_resources_are_unknown_until_a_record_has_them(stack):
    first, = load(stack, [stub()])
    change(stack, first)
    assert history(stack, "cpu_mhz") == [(None,)] * 2
    load(stack, [{**first, "Resources": amounts(250, 512)}])
    assert history(stack, "cpu_mhz, memory_mb") == [(250, 512)] * 2


def test_an_old_stub_takes_nothing_from_a_whole_record(stack):
    whole = allocation(Job={"Type": "batch", "Version": 3}, Metrics={"NodesEvaluated": 2})
    old = stub(ID=whole["ID"], ModifyIndex=20)
    for order in itertools.permutations([whole, old, {**old, "ModifyIndex": 15, "JobVersion": 3}]):
        stack.empty()
        for record in order:
            load(stack, [record])
        assert fetch(stack, whole)["Metrics"] == {"NodesEvaluated": 2}
        assert stack.sql("SELECT job_type, job_version FROM allocd.allocations") == [("batch", 3)]


@pytest.mark.parametrize("missing", NO_TIMES, ids=range(len(NO_TIMES)))
def test_a_state_without_a_time_began_at_the_last_time_that_it_tells(stack, missing):
    started = {"Type": "Started", "Time": THEN + 20 * SECOND}
    tellings = [{"CreateTime": THEN},
                {"CreateTime": THEN, "TaskStates": task_states(started, {"Time": missing})},
                {"TaskStates": task_states(FinishedAt=at(30).isoformat())},
                {"Job": {"SubmitTime": THEN + 40 * SECOND}},
                {}]
    load(stack, [allocation(10 + n, **{"ModifyTime": missing, "CreateTime": missing, **telling})
                 for n, telling in enumerate(tellings)])
    assert history(stack, "changed_at, created_at") == [
        (at(0), at(0)), (at(20), at(0)), (at(30), None), (at(40), None), (None, None)]
    assert as_reader(stack, "SELECT count(modified_at), count(created_at) FROM allocd.allocations"
                     ) == [(0, 2)]
    assert as_reader(stack, "SELECT at FROM allocd.task_events ORDER BY about, id") == [
        (at(20),), (None,)]
    assert as_reader(stack, "SELECT count(*) FROM allocd.allocations_at(now())") == [(5,)]


def test_a_clock_that_is_ahead_holds_no_later_state_back(stack):
    alloc, = load(stack, [allocation(ModifyTime=hours_ago(-2), TaskStates=task_states(
        {"Type": "Started", "Time": hours_ago(-2)}))])
    assert as_reader(stack, "SELECT count(*) FROM allocd.allocations_at(now())") == [(1,)]
    assert as_reader(stack, "SELECT at <= now() FROM allocd.task_events") == [(True,)]
    drop(stack, alloc)
    assert as_reader(stack, "SELECT count(*) FROM allocd.allocations_at(now())") == [(0,)]


def test_a_fuller_record_gives_its_state_a_time(stack):
    alloc, = load(stack, [allocation(ModifyTime=THEN)])
    load(stack, [stub(ID=alloc["ID"], ModifyIndex=11)])
    change(stack, alloc, ModifyTime=THEN + 9 * SECOND)
    assert history(stack, "changed_at, nullif(ended_at, 'infinity')") == [(at(0), at(9)),
                                                                          (at(9), None)]


def test_a_task_has_its_times_from_its_events_or_not_at_all(stack):
    ran = [{"Type": "Started", "Time": THEN}, {"Type": "Terminated", "Time": THEN + 5 * SECOND}]
    load(stack, [allocation(TaskStates={
        "a": {"State": "dead", "Events": ran},
        "b": {"State": "pending", "StartedAt": "1754-08-30T22:43:41.128654848Z",
              "FinishedAt": "0001-01-01T01:00:00+01:00"}})])
    assert as_reader(stack, "SELECT started_at, finished_at FROM allocd.task_states ORDER BY task"
                     ) == [(at(0), at(5)), (None, None)]


CLOCKS = {"none": lambda n: 0,
          "overflowed": lambda n: GO_ZERO,
          "stopped": lambda n: THEN,
          "coarse": lambda n: THEN + n // 4 * SECOND,
          "nanoseconds": lambda n: THEN + n,
          "now and then": lambda n: THEN + n * SECOND if n % 4 == 3 else GO_ZERO}


def windows(events, step):
    """The records of one allocation, as these events happen."""
    alloc = allocation()
    return [{**alloc, "ModifyIndex": 10 + end, "ModifyTime": THEN + end * SECOND,
             "TaskStates": task_states(*events[:end][-10:])}
            for end in range(step, len(events) + 1, step)]


def messages(stack, alloc):
    return [message for message, in stack.sql(
        "SELECT message FROM allocd.task_events WHERE alloc_id = %s ORDER BY about, id",
        alloc["ID"])]


@pytest.mark.parametrize("in_one_file", [False, True])
def test_events_are_neither_merged_nor_doubled_as_the_window_slides(stack, in_one_file):
    texts = [f"try {n % 7}" if n % 5 else "again" for n in range(30)]
    runs = [windows([{"Type": "Driver", "Time": clock(n), "DisplayMessage": text}
                     for n, text in enumerate(texts)], step)
            for clock in CLOCKS.values() for step in (3, 10)]
    rounds = [[each for each in records if each] for records in itertools.zip_longest(*runs)]
    for _ in range(2):
        for records in [sum(reversed(rounds), [])] if in_one_file else rounds:
            load(stack, records)
        assert [messages(stack, run[0]) for run in runs] == [texts] * len(runs)


def test_an_older_record_adds_the_events_that_had_left_the_window(stack):
    texts = [str(n) for n in range(24)]
    records = windows([{"Type": "Driver", "Time": THEN + n * SECOND, "DisplayMessage": text}
                       for n, text in enumerate(texts)], 6)
    for record in reversed(records):
        load(stack, [record])
    drop(stack, records[0])
    load(stack, records[:2])
    load(stack, records[2:])
    assert messages(stack, records[0]) == texts


def test_events_whose_times_were_rounded_are_not_doubled(stack):
    exact = allocation(TaskStates=task_states(
        *({"Type": "Driver", "Time": THEN + 123457 * n, "DisplayMessage": "x"} for n in range(10))))
    rounded = json.loads(json.dumps(exact), parse_int=lambda n: float(n) if len(n) > 15 else int(n))
    for record in rounded, exact, changed(rounded):
        load(stack, [record])
    assert messages(stack, exact) == ["x"] * 10


def whole_record():
    """A real record, with each of the parts that the CLI shows."""
    records = sample("allocations.json")
    alloc = next(each for each in records if each["ID"] == SHOP)
    alloc |= {"Namespace": "default",
              "RescheduleTracker": {"Events": [{"RescheduleTime": THEN}]}}
    group = next(each for each in alloc["Job"]["TaskGroups"] if each["Name"] == alloc["TaskGroup"])
    alloc["Job"]["TaskGroups"] = [group]
    group["ReschedulePolicy"] = {"Attempts": 3, "Interval": 3600 * SECOND}
    group["Volumes"] = {"v": {"Name": "v", "Type": "host"}}
    for task in group["Tasks"]:
        task["VolumeMounts"] = [{"Volume": "v", "Destination": "/v", "ReadOnly": True}]
    return alloc


def without_members(value, depth, absent):
    """Whatever lies that deep is null, or else absent."""
    if isinstance(value, list):
        return [without_members(item, depth - 1, absent) if depth else None for item in value]
    if not isinstance(value, dict):
        return value
    if depth:
        return {name: without_members(inner, depth - 1, absent) for name, inner in value.items()}
    return {} if absent else dict.fromkeys(value)


def test_the_cli_shows_a_record_whatever_it_lacks(stack, nomad):
    whole, node = whole_record(), add_node(stack)
    register(stack, {**sized(), "ID": whole["JobID"], "Datacenters": ["elsewhere"]})
    cuts = [{name: without_members(whole[name], depth, absent=depth % 2)
             for name in whole if isinstance(whole[name], dict)} for depth in range(7)]
    cuts += [{"Metrics": None, "Resources": None, "AllocatedResources": None, "TaskGroup": None},
             {"Job": {"ID": "j"}, "Resources": {"CPU": 1}},
             dict.fromkeys(["Job", "Metrics", "Resources", "TaskResources", "AllocModifyIndex"])]
    allocs = load(stack, [{**whole, **cut, "ID": new_id(), "NodeID": node.id}
                          for cut in cuts])
    commands = [("alloc", "status", "-verbose", "-stats", alloc["ID"]) for alloc in allocs]
    commands += [("alloc", "status", "-json"), ("node", "status", "-verbose", node.id),
                 ("job", "status", "-verbose", "-all-allocs", whole["JobID"])]
    for command in commands:
        shown = nomad(*command)
        assert shown.returncode == 0 and "panic" not in shown.stderr, f"{command}\n{shown.stderr}"
    assert all(alloc["ID"] in shown.stdout for alloc in allocs)

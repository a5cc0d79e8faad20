"""How `allocd import` merges a record with what is stored, in any order and concurrently."""
import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from blocking_queries import park
from import_samples import (ALLOC, ALLOCS, ID, SERVICES, STUB, at, by_id, get_alloc, import_text,
                            lines, listed, many, stream_event, without)
from polling import wait_until
from private_schema.allocs import adopt_allocs, count_job_copies
from private_schema.counter import lift_counter_past, lock_counter
from private_schema.ingest import import_footprint
from stack import SAMPLES


def through_doubles(value):
    """As jq 1.6 and JavaScript leave it; the large numbers are then written with an exponent."""
    return json.loads(json.dumps(value), parse_int=lambda n: float(n) if len(n) > 15 else int(n))


def test_an_older_file_cannot_bring_back_a_withdrawn_service(stack):
    first, second = SERVICES
    path = f"/v1/allocation/{first['AllocID']}/services?namespace={first['Namespace']}"
    gone = stream_event(first, "Service", "ServiceDeregistration")
    assert import_text(stack, lines(*SERVICES)) == "2 services (2 added, 0 updated, 0 unchanged)"
    import_text(stack, lines(*ALLOCS))
    assert by_id(stack.get(path).json()) == by_id(SERVICES)

    import_text(stack, lines(gone, first))
    import_text(stack, lines(*SERVICES))
    assert stack.get(path).json() == [second]

    again = {**first, "ModifyIndex": first["ModifyIndex"] + 1}
    import_text(stack, lines(stream_event(again, "Service", "ServiceRegistration"), gone))
    assert by_id(stack.get(path).json()) == by_id([again, second])


OTHER_ID = ALLOCS[1]["ID"]
RESTARTED = {task: {**state, "Restarts": 7} for task, state in ALLOC["TaskStates"].items()}
STOPPING = {**STUB["DesiredTransition"], "Migrate": True}
NEW_JOB = {**ALLOC["Job"], "Version": 9}
MERGES = {
    "a newer stub keeps the job": (
        [at(100, ALLOC), at(200, STUB, ClientStatus="failed", ClientDescription="")],
        at(200, without(ALLOC, "ClientDescription"), ClientStatus="failed")),
    "a stub without task states keeps them": (
        [at(100, ALLOC), at(150, STUB, TaskStates=RESTARTED), at(200, STUB, TaskStates=None)],
        at(200, ALLOC, TaskStates=RESTARTED)),
    "the cli's stub keeps the transition": (
        [at(100, ALLOC, DesiredTransition=STOPPING), at(200, without(STUB, "DesiredTransition"))],
        at(200, ALLOC, DesiredTransition=STOPPING)),
    "an event between a get and a stub": (
        [at(100, ALLOC),
         stream_event(at(150, without(ALLOC, "DeploymentID"), PreviousAllocation=OTHER_ID)),
         at(200, STUB)],
        at(200, without(ALLOC, "DeploymentID"), PreviousAllocation=OTHER_ID)),
    "the newest job": (
        [at(100, ALLOC), at(150, ALLOC, Job=NEW_JOB), stream_event(at(200, ALLOC))],
        at(200, ALLOC, Job=NEW_JOB)),
    "exact times": ([through_doubles(ALLOC), ALLOC], ALLOC),
    "an exact stub mends rounded times": (
        [{**through_doubles(ALLOC), "Job": ALLOC["Job"] | {"SubmitTime": 0}}, STUB],
        {**ALLOC, "Job": ALLOC["Job"] | {"SubmitTime": 0}}),
}


@pytest.mark.parametrize("case", MERGES)
def test_records_merge_alike_in_any_order(stack, tmp_path, case):
    records, merged = MERGES[case]
    files = [tmp_path / str(n) for n in range(len(records))]
    for path, record in zip(files, records):
        path.write_text(json.dumps(record))

    for order in itertools.permutations(files):
        for in_one_file in (True, False):
            stack.empty()
            if in_one_file:
                import_text(stack, "".join(path.read_text() for path in order))
            else:
                assert stack.run("import", *order).returncode == 0
            assert get_alloc(stack) == merged
            assert count_job_copies(stack) == 1
            assert listed(stack)[ID]["JobVersion"] == merged["Job"]["Version"]


def test_repeating_an_import_writes_nothing_and_wakes_nobody(stack):
    names = ["allocations.json", "allocation-stubs.json", "events-allocation.ndjson",
             "services.json"]
    files = [SAMPLES / name for name in names]
    assert stack.run("import", *files).returncode == 0
    before = import_footprint(stack)

    with closing(stack.connect()) as listener:
        listener.autocommit = True
        listener.cursor().execute("LISTEN allocd")
        done = stack.run("import", *files)
        listener.cursor().execute("SELECT")
        assert not listener.notifies

    assert done.stdout.count("(0 added, 0 updated,") == len(files)
    assert import_footprint(stack) == before


def test_an_import_wakes_a_waiter(stack):
    waiter = park(stack, "/v1/allocations?namespace=*")
    import_text(stack, lines(ALLOC))
    assert waiter.answer().json() == [STUB]


def test_a_stop_outlives_older_records(stack):
    import_text(stack, lines(STUB))
    assert stack.put(f"/v1/allocation/{ID}/stop").status == 200
    stopped = get_alloc(stack)

    import_text(stack, lines(ALLOC))

    after = get_alloc(stack)
    assert after.pop("ModifyIndex") > stopped["ModifyIndex"]
    assert after == without({**ALLOC, **without(stopped, "Job", "Metrics")}, "ModifyIndex")
    assert after["DesiredTransition"]["Migrate"]


@pytest.mark.usefixtures("evaluations_held")
def test_a_newer_record_updates_a_stopped_allocation_and_keeps_the_stop(stack):
    import_text(stack, lines(ALLOC))
    lift_counter_past(stack, ALLOC["ModifyIndex"] + 1000)
    stopped = stack.put(f"/v1/allocation/{ID}/stop").index
    newer = lines({**at(ALLOC["ModifyIndex"] + 1, ALLOC), "ClientStatus": "lost"})

    import_text(stack, newer)
    after = import_footprint(stack)
    import_text(stack, newer)

    assert get_alloc(stack)["ClientStatus"] == "lost"
    assert get_alloc(stack)["DesiredTransition"]["Migrate"]
    assert get_alloc(stack)["ModifyIndex"] == stopped + 1
    assert import_footprint(stack) == after


def test_an_allocation_that_allocd_runs_is_never_touched(stack):
    import_text(stack, lines(ALLOC))
    adopt_allocs(stack)
    before = import_footprint(stack)

    printed = import_text(stack, lines(at(2**40, ALLOC), SERVICES[0]))

    assert printed.count("1 run by allocd and left alone") == 2
    assert import_footprint(stack) == before


def test_concurrent_imports_each_see_what_the_others_stored(stack):
    allocs = many(30)
    stubs = [at(900, STUB, ID=alloc["ID"], ClientStatus="lost") for alloc in reversed(allocs)]
    waiting = """SELECT count(*) FROM pg_stat_activity
                  WHERE application_name = 'allocd import' AND wait_event_type = 'Lock'"""

    with ThreadPoolExecutor(3) as pool, closing(stack.connect()) as writer:
        lock_counter(writer)
        runs = [pool.submit(import_text, stack, lines(*records))
                for records in (allocs, stubs, allocs)]
        wait_until(lambda: stack.sql(waiting) == [(3,)], what="all three to reach the counter")
        writer.rollback()
        printed = [run.result() for run in runs]

    assert sum("30 added" in line for line in printed) == 1
    for alloc in allocs:
        assert get_alloc(stack, alloc["ID"]) == at(900, alloc, ClientStatus="lost")

"""`allocd import` merges in steps: their bounds, what readers see between them, and resuming."""
from contextlib import closing

import pytest

from alloc_history import task_states
from alloc_records import allocation, load, services_of
from blocking_queries import Waiter, park
from durations import SECOND
from event_stream import Subscriber
from import_samples import get_alloc, import_text, lines, listed
from private_schema.counter import STEP_ROWS, lock_counter
from private_schema.ingest import counter_scans_of_ingest, one_step_a_connection, rows_of_each_step

THEN = 1523490000 * SECOND + 1
BULK = "x" * 300_000


def life(count, **members):
    """The records of one allocation, each with one more event. Only their order tells the events
    apart, so recording any record twice or out of turn shows."""
    alloc = allocation(**members)
    events = [{"Type": "Driver", "DisplayMessage": f"try {n % 13}"} for n in range(count)]
    return [{**alloc, "ModifyIndex": 10 + end, "ModifyTime": THEN + end * SECOND,
             "TaskStates": task_states(*events[:end][-10:])} for end in range(1, count + 1)]


def imports_by_step(stack, text):
    """Repeats an import that is cut short after each step, and yields after each."""
    with one_step_a_connection(stack):
        while (done := stack.run("import", "-", input=text)).returncode:
            assert "repeat the import" in done.stderr and "interrupted" in done.stderr
            yield
    yield


def outcome(stack):
    return (listed(stack),
            stack.sql("SELECT alloc_id, modify_index, changed_at, ended_at, client_status"
                      "  FROM allocd.allocation_history ORDER BY 1, 2"),
            stack.sql("SELECT alloc_id, message, about FROM allocd.task_events"
                      " ORDER BY alloc_id, about, id"),
            stack.sql("SELECT id FROM allocd.services ORDER BY 1"))


def test_a_step_stores_a_bounded_number_of_records(stack):
    allocs = [allocation() for _ in range(2 * STEP_ROWS + 1)]
    service = {**services_of(allocs[0]["ID"])[0], "Namespace": "default"}
    load(stack, allocs + [{**service, "ID": str(n)} for n in range(STEP_ROWS + 1)])
    assert rows_of_each_step(stack, "allocs") == [STEP_ROWS, STEP_ROWS, 1]
    assert rows_of_each_step(stack, "services") == [STEP_ROWS, 1]


@pytest.mark.parametrize("bulky", [
    lambda n: {"Extra": BULK},
    lambda n: {"Job": {"Name": f"{n}{BULK}"}},
    lambda n: {"TaskStates": task_states(*({"Time": THEN + each} for each in range(700)))},
], ids=["text", "jobs", "events"])
def test_large_records_make_smaller_steps(stack, bulky):
    load(stack, [allocation(**bulky(n)) for n in range(6)])
    assert max(rows_of_each_step(stack, "allocs")) in (3, 4)


def test_so_do_large_allocations_that_small_records_change(stack):
    allocs = load(stack, [allocation(Extra=BULK) for _ in range(6)])
    load(stack, [{"ID": each["ID"], "JobID": "web", "CreateIndex": 10, "ModifyIndex": 11}
                 for each in allocs])
    assert rows_of_each_step(stack, "allocs") == [3, 3]
    assert get_alloc(stack, allocs[0]["ID"])["Extra"] == BULK


def test_allocations_share_a_step_with_their_large_job_wherever_the_file_has_them(stack):
    load(stack, [allocation(Job={"Name": f"{n % 2}{4 * BULK}"}) for n in range(6)])
    assert rows_of_each_step(stack, "allocs") == [3, 3]


def test_an_allocation_with_very_many_records_takes_several_steps(stack):
    records = life(2 * STEP_ROWS + 50)
    assert import_text(stack, lines(*reversed(records))) == (
        "1 allocation (1 added, 0 updated, 0 unchanged)")

    assert get_alloc(stack, records[0]["ID"]) == records[-1]
    assert max(rows_of_each_step(stack, "task_events")) <= STEP_ROWS
    assert [message for _, message, _ in outcome(stack)[2]] == [
        f"try {n % 13}" for n in range(len(records))]


def test_an_import_that_is_cut_short_after_every_step_ends_as_one_that_is_not(stack):
    stored, *later = life(5)
    others = [allocation(ModifyTime=THEN) for _ in range(STEP_ROWS + 20)]
    text = lines(*later[:2], *services_of(others[0]["ID"]), *others, *life(2 * STEP_ROWS + 50),
                 *later[2:])
    load(stack, [stored])
    import_text(stack, text)
    whole = outcome(stack)

    stack.empty()
    load(stack, [stored])
    assert len(list(imports_by_step(stack, text))) >= 5
    assert outcome(stack) == whole


def test_readers_miss_nothing_between_steps(stack):
    first = stack.get("/v1/allocations").index + 1
    allocs = [allocation(first + n) for n in range(2 * STEP_ROWS + 1)]
    last = f"/v1/allocation/{allocs[-1]['ID']}"
    counts, missing_at = [], []

    with Subscriber(stack) as stream:
        waiter = park(stack, "/v1/allocations", others=1)
        for _ in imports_by_step(stack, lines(*allocs)):
            woken = waiter.answer()
            assert woken.index > max(waiter.index, allocs[-1]["ModifyIndex"])
            assert woken.json() == stack.get("/v1/allocations").json()
            counts.append(len(woken.json()))
            missing_at += [reply.index for reply in [stack.get(last)] if reply.status == 404]
            waiter = park(stack, "/v1/allocations", others=1)
        waiter.close()
        keys = [event["Key"] for event in stream.events(len(allocs))]

    assert counts == [STEP_ROWS, 2 * STEP_ROWS, len(allocs)]
    assert sorted(keys) == sorted(each["ID"] for each in allocs)
    assert [Waiter(stack, last, index).answer().status for index in missing_at] == [200, 200]


def test_an_import_that_changes_nothing_does_not_wait_for_the_counter(stack):
    records = [*life(STEP_ROWS + 10), *life(3), allocation(), *services_of(allocation()["ID"])]
    load(stack, records)
    with closing(stack.connect()) as writer:
        lock_counter(writer)
        assert import_text(stack, lines(*records)) == (
            "3 allocations (0 added, 0 updated, 3 unchanged), "
            "2 services (0 added, 0 updated, 2 unchanged)")


def test_a_step_reads_none_of_the_counters_versions_that_a_backup_keeps(stack):
    assert counter_scans_of_ingest(stack, services_of(allocation()["ID"])[0]) == 0

"""`allocd import`: what it reads, how it merges, and what it refuses."""
import copy
import gzip
import itertools
import json
import os
import pty
import re
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from blocking_queries import park
from polling import wait_until
from private_schema import (adopt_allocs, count_job_copies, estimated_allocs, import_footprint,
                            lift_counter_past, lock_counter)
from stack import BINARY, SAMPLES, clean_environment


def sample(name):
    return json.loads((SAMPLES / name).read_text())


ALLOCS = sample("allocations.json")
STUBS = sample("allocation-stubs.json")
ALLOC = ALLOCS[0]
ID = ALLOC["ID"]
SERVICES = [{**service, "AllocID": ID, "Namespace": ALLOC["Namespace"]}
            for service in sample("services.json")]
STUB = next(stub for stub in STUBS if stub["ID"] == ID)


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def load(stack, text):
    done = stack.run("import", "-", input=text.encode())
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout.decode().removeprefix("standard input: ").rstrip()


def load_sample(stack, name):
    return load(stack, (SAMPLES / name).read_text())


def get(stack, alloc_id=ID):
    reply = stack.get(f"/v1/allocation/{alloc_id}")
    assert reply.status == 200, reply.text
    return reply.json()


def listed(stack, query=""):
    return by_id(stack.get(f"/v1/allocations?namespace=*{query}").json())


def by_id(records):
    return {record["ID"]: record for record in records}


def without(record, *names):
    return {name: value for name, value in record.items() if name not in names}


def event(subject, topic="Allocation", kind="AllocationUpdated"):
    return {"Index": 1, "Events": [
        {"Topic": topic, "Type": kind, "Payload": {topic: without(subject, "Job")}}]}


def through_doubles(value):
    """As jq 1.6 and JavaScript leave it; the large numbers are then written with an exponent."""
    return json.loads(json.dumps(value), parse_int=lambda n: float(n) if len(n) > 15 else int(n))


def many(count):
    return [{**ALLOC, "ID": str(uuid.UUID(int=n + 1))} for n in range(count)]


LAYOUTS = {
    "array": json.dumps(ALLOCS),
    "one per line": lines(*ALLOCS),
    "pretty in a row": "".join(json.dumps(alloc, indent=4) for alloc in ALLOCS),
    "pages in a row": json.dumps(ALLOCS[:5]) + "[]" + json.dumps(ALLOCS[5:]),
    "slurped pages": json.dumps([ALLOCS[:5], ALLOCS[5:]]),
    "windows": "\ufeff" + lines(*ALLOCS).replace("\n", "\r\n\r\n"),
    "exponents": re.sub(r": (\d)(\d{18})\b", r": \1.\2e+18", json.dumps(ALLOCS)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_get_equals_what_nomad_gave(stack, layout):
    assert load(stack, LAYOUTS[layout]) == "12 allocations (12 added, 0 updated, 0 unchanged)"
    assert [get(stack, alloc["ID"]) for alloc in ALLOCS] == ALLOCS


def test_stubs_made_from_whole_allocations_equal_nomads(stack):
    load(stack, lines(*ALLOCS))
    assert listed(stack) == {id: by_id(STUBS)[id] for id in by_id(ALLOCS)}


@pytest.mark.parametrize("name, query", [("allocation-stubs.json", ""),
                                         ("allocation-stubs-resources.json", "&resources=true")])
def test_stubs_come_back_as_they_were(stack, name, query):
    load_sample(stack, name)
    assert listed(stack, query) == by_id(sample(name))


def test_rows_are_marked_and_share_their_jobs(stack):
    load(stack, lines(*many(3), *ALLOCS))
    jobs = {json.dumps(alloc["Job"], sort_keys=True) for alloc in ALLOCS}
    assert count_job_copies(stack) == len(jobs)
    assert stack.sql("SELECT count(*), bool_and(imported) FROM allocd.allocations") == [(15, True)]


def test_the_counter_passes_the_highest_index_and_namespaces_appear(stack):
    index = stack.get("/v1/allocations").index + 5000
    load(stack, lines({**ALLOC, "Namespace": "new-one", "ModifyIndex": index}))
    reply = stack.get("/v1/allocations?namespace=new-one")
    assert (reply.index, reply.json()[0]["ModifyIndex"]) == (index + 1, index)


def test_an_event_stream_gives_each_allocations_last_state(stack):
    stream = (SAMPLES / "events-allocation.ndjson").read_text()
    last = by_id(event["Payload"]["Allocation"] for line in stream.splitlines()
                 for event in json.loads(line).get("Events", []))

    printed = load(stack, stream + lines(event({"ID": "x"}, "Node"), event({}, "Job")))

    assert printed == ("9 allocations (9 added, 0 updated, 0 unchanged); "
                       "skipped 2 events of other topics")
    assert {id: without(get(stack, id), "Job") for id in last} == last


def test_an_older_file_cannot_bring_back_a_withdrawn_service(stack):
    first, second = SERVICES
    path = f"/v1/allocation/{first['AllocID']}/services?namespace={first['Namespace']}"
    gone = event(first, "Service", "ServiceDeregistration")
    assert load(stack, lines(*SERVICES)) == "2 services (2 added, 0 updated, 0 unchanged)"
    load(stack, lines(*ALLOCS))
    assert by_id(stack.get(path).json()) == by_id(SERVICES)

    load(stack, lines(gone, first))
    load(stack, lines(*SERVICES))
    assert stack.get(path).json() == [second]

    again = {**first, "ModifyIndex": first["ModifyIndex"] + 1}
    load(stack, lines(event(again, "Service", "ServiceRegistration"), gone))
    assert by_id(stack.get(path).json()) == by_id([again, second])


def test_the_clis_json_loads_and_gives_way_to_the_apis(stack, nomad):
    load(stack, lines(*ALLOCS))
    status = ["alloc", "status", "-namespace=*"]
    whole, table = nomad(*status, "-json", ID).stdout, nomad(*status, "-json").stdout
    stubs = listed(stack)

    assert load(stack, whole + table) == "12 allocations (0 added, 0 updated, 12 unchanged)"

    stack.empty()
    assert load(stack, whole + table) == "12 allocations (12 added, 0 updated, 0 unchanged)"
    assert json.loads(nomad(*status, "-json").stdout) == json.loads(table)
    assert json.loads(nomad(*status, "-json", ID).stdout) == json.loads(whole)
    assert "Services" not in get(stack) and get(stack)["CreateTime"] == ALLOC["CreateTime"]

    assert load(stack, lines(*ALLOCS)) == "12 allocations (0 added, 12 updated, 0 unchanged)"
    assert (get(stack), listed(stack)) == (ALLOC, stubs)


@pytest.mark.parametrize("name", ["allocation-stubs.json", "allocation-stubs-resources.json",
                                  "events-allocation.ndjson"])
def test_the_cli_shows_allocations_that_came_without_a_job(stack, nomad, name):
    load_sample(stack, name)
    one_of_each = {(stub["ClientStatus"], bool(stub["TaskStates"])): stub
                   for stub in listed(stack).values()}
    assert one_of_each
    for stub in one_of_each.values():
        for flags in ([], ["-verbose"], ["-short"]):
            shown = nomad("alloc", "status", "-namespace=*", *flags, stub["ID"])
            assert shown.returncode == 0, shown.stderr
            assert re.search(rf"^Name += {re.escape(stub['Name'])}$", shown.stdout, re.MULTILINE)
            assert all(task in shown.stdout for task in stub["TaskStates"] or {})


def at(index, record, **changes):
    return {**record, "ModifyIndex": index, **changes}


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
         event(at(150, without(ALLOC, "DeploymentID"), PreviousAllocation=OTHER_ID)),
         at(200, STUB)],
        at(200, without(ALLOC, "DeploymentID"), PreviousAllocation=OTHER_ID)),
    "the newest job": (
        [at(100, ALLOC), at(150, ALLOC, Job=NEW_JOB), event(at(200, ALLOC))],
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
                load(stack, "".join(path.read_text() for path in order))
            else:
                assert stack.run("import", *order).returncode == 0
            assert get(stack) == merged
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
    load(stack, lines(ALLOC))
    assert waiter.answer().json() == [STUB]


def test_a_stop_outlives_older_records(stack):
    load(stack, lines(STUB))
    assert stack.put(f"/v1/allocation/{ID}/stop").status == 200
    stopped = get(stack)

    load(stack, lines(ALLOC))

    after = get(stack)
    assert after.pop("ModifyIndex") > stopped["ModifyIndex"]
    assert after == without({**ALLOC, **without(stopped, "Job", "Metrics")}, "ModifyIndex")
    assert after["DesiredTransition"]["Migrate"]


@pytest.mark.usefixtures("evaluations_held")
def test_a_newer_record_updates_a_stopped_allocation_and_keeps_the_stop(stack):
    load(stack, lines(ALLOC))
    lift_counter_past(stack, ALLOC["ModifyIndex"] + 1000)
    stopped = stack.put(f"/v1/allocation/{ID}/stop").index
    newer = lines({**at(ALLOC["ModifyIndex"] + 1, ALLOC), "ClientStatus": "lost"})

    load(stack, newer)
    after = import_footprint(stack)
    load(stack, newer)

    assert get(stack)["ClientStatus"] == "lost" and get(stack)["DesiredTransition"]["Migrate"]
    assert get(stack)["ModifyIndex"] == stopped + 1
    assert import_footprint(stack) == after


def test_an_allocation_that_allocd_runs_is_never_touched(stack):
    load(stack, lines(ALLOC))
    adopt_allocs(stack)
    before = import_footprint(stack)

    printed = load(stack, lines(at(2**40, ALLOC), SERVICES[0]))

    assert printed.count("1 run by allocd and left alone") == 2
    assert import_footprint(stack) == before


def test_odd_text_and_unknown_members_survive_and_secrets_do_not(stack):
    alloc = copy.deepcopy(ALLOC) | {"Novel": {"a": [1.5, None]}}
    task = next(iter(alloc["TaskStates"].values()))
    task["Events"][0]["Message"] = alloc["Job"]["Name"] = "a\0b \\u0000 '\"\\ 😀\r\n"

    load(stack, lines({**alloc, "SignedIdentities": {"web": "planted"}}))

    assert get(stack) == alloc
    assert listed(stack)[ID]["TaskStates"] == alloc["TaskStates"]


def test_half_a_surrogate_pair_becomes_the_replacement_character(stack):
    load(stack, lines({**ALLOC, "Name": "a\ud83d-\ude00b"}))
    assert get(stack)["Name"] == "a\ufffd-\ufffdb"


GOOD = lines(*many(200))  # several batches
BAD = {
    "wrong type": (lines({**ALLOC, "CreateTime": "1"}), "CreateTime: expected a whole number"),
    "bad id": (lines({**ALLOC, "NodeID": "n1"}), "NodeID: UUID must be 36 characters"),
    "no index": (lines(without(ALLOC, "ModifyIndex")), "ModifyIndex is missing"),
    "bad namespace": (lines({**ALLOC, "Namespace": "a b"}), 'Namespace: "a b" is not'),
    "bad stub": (lines({**STUB, "JobVersion": "1"}), "JobVersion: expected a whole number"),
    "bad event": (lines(event({**ALLOC, "Name": 1})), "Events[0]: Payload.Allocation: Name: "),
    "bad service": (lines(without(SERVICES[0], "AllocID")), "AllocID is missing"),
    "job": (lines(ALLOC["Job"]), "found a job"),
    "evaluation": (lines(sample("evaluation.json")), "found an evaluation"),
    "other object": ('{"a": 1}', "found an object with no JobID"),
    "cut off": (json.dumps(ALLOC)[:900], "is it cut off?"),
    "saved error": ("Permission denied", 'found the text "Permission denied"'),
    "utf-16": ("[]".encode("utf-16"), "expected JSON in UTF-8"),
    "gzip": (gzip.compress(b"[]", mtime=0), "or compressed?"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_record_is_named_and_its_file_changes_nothing(stack, tmp_path, case):
    tail, cause = BAD[case]
    path = tmp_path / "bad.json"
    path.write_bytes(GOOD.encode() + (tail if isinstance(tail, bytes) else tail.encode()))
    before = import_footprint(stack)

    done = stack.run("import", path)

    assert (done.returncode, done.stdout) == (1, "")
    assert f"{path}: line 201, column 1 (record 201): " in done.stderr and cause in done.stderr
    assert import_footprint(stack) == before


def test_other_files_load_in_spite_of_bad_ones(stack, tmp_path):
    done = stack.run("import", tmp_path / "missing", tmp_path, "-", SAMPLES / "allocations.json",
                     input=GOOD + "]")
    assert done.returncode == 1
    for cause in ["missing: cannot open it: No such file", "Is a directory", "3 of 4 files failed"]:
        assert cause in done.stderr
    assert listed(stack).keys() == by_id(ALLOCS).keys()


def test_a_database_without_the_schema_is_told_to_migrate(stack):
    done = stack.run("import", SAMPLES / "allocations.json",
                     env={"ALLOCD_DATABASE": stack.database + " dbname=template1"})
    assert done.returncode == 1 and "run `allocd migrate`" in done.stderr


def test_concurrent_imports_each_see_what_the_others_stored(stack):
    allocs = many(30)
    stubs = [at(900, STUB, ID=alloc["ID"], ClientStatus="lost") for alloc in reversed(allocs)]
    waiting = """SELECT count(*) FROM pg_stat_activity
                  WHERE application_name = 'allocd import' AND wait_event_type = 'Lock'"""

    with ThreadPoolExecutor(3) as pool, closing(stack.connect()) as writer:
        lock_counter(writer)
        runs = [pool.submit(load, stack, lines(*records)) for records in (allocs, stubs, allocs)]
        wait_until(lambda: stack.sql(waiting) == [(3,)], what="all three to reach the counter")
        writer.rollback()
        printed = [run.result() for run in runs]

    assert sum("30 added" in line for line in printed) == 1
    for alloc in allocs:
        assert get(stack, alloc["ID"]) == at(900, alloc, ClientStatus="lost")


def start_import(stack, **options):
    return subprocess.Popen([BINARY, "import", "-"], env={**clean_environment(), **stack.env},
                            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)


STAGING = """SELECT pid FROM pg_stat_activity
              WHERE application_name = 'allocd import' AND backend_xid IS NOT NULL"""


def test_a_slow_import_holds_up_no_writer_and_a_lost_one_changes_nothing(stack):
    with start_import(stack, stderr=subprocess.PIPE) as slow:
        slow.stdin.write(GOOD)
        slow.stdin.flush()
        [(backend,)] = wait_until(lambda: stack.sql(STAGING), what="a staged batch")

        load(stack, lines(ALLOC))
        stack.sql("SELECT pg_terminate_backend(%s, 30000)", backend)
        _, errors = slow.communicate(timeout=60)

    assert slow.returncode == 1 and "database unavailable" in errors
    assert list(listed(stack)) == [ID]


def test_progress_shows_on_a_terminal_and_is_cleared(stack):
    screen, terminal = pty.openpty()
    with start_import(stack, stderr=terminal) as running, open(screen, "rb", buffering=0) as shown:
        os.close(terminal)
        printed, _ = running.communicate(GOOD, timeout=60)
        seen = b""
        with suppress(OSError):  # how a terminal ends
            while block := shown.read(4096):
                seen += block

    assert printed == "standard input: 200 allocations (200 added, 0 updated, 0 unchanged)\n"
    assert b"Reading: " in seen and b"Merging: 200 records" in seen and seen.endswith(b"\r\x1b[K")


def test_a_large_import_updates_the_planners_statistics(stack):
    load(stack, lines(*({**without(STUB, "TaskStates"), "ID": a["ID"]} for a in many(1234))))
    assert estimated_allocs(stack) == 1234


@pytest.mark.parametrize("text", ["", "\ufeff \r\n\n"])
def test_an_empty_file_fails_and_an_empty_list_does_not(stack, tmp_path, text):
    path = tmp_path / "dump.json"
    path.write_text(text)
    done = stack.run("import", path)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"{path}: it is empty" in done.stderr

    for nothing in "[]", "{}\n":
        assert load(stack, text + nothing) == "no allocations or services"

"""`allocd import`: the forms that it reads, and what is served afterwards."""
import copy
import json
import os
import pty
import re
from contextlib import closing, suppress

import pytest

from alloc_records import sample
from import_samples import (ALLOC, ALLOCS, ID, STUB, STUBS, by_id, get_alloc, import_text, lines,
                            listed, many, start_import, stream_event, without)
from private_schema.allocs import count_job_copies
from private_schema.query_plans import estimated_allocs, lock_services_for_vacuum
from stack import SAMPLES


def load_sample(stack, name):
    return import_text(stack, (SAMPLES / name).read_text())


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
    printed = import_text(stack, LAYOUTS[layout])
    assert printed == "12 allocations (12 added, 0 updated, 0 unchanged)"
    assert [get_alloc(stack, alloc["ID"]) for alloc in ALLOCS] == ALLOCS


def test_stubs_made_from_whole_allocations_equal_nomads(stack):
    import_text(stack, lines(*ALLOCS))
    assert listed(stack) == {id: by_id(STUBS)[id] for id in by_id(ALLOCS)}


@pytest.mark.parametrize("name, query", [("allocation-stubs.json", ""),
                                         ("allocation-stubs-resources.json", "&resources=true")])
def test_stubs_come_back_as_they_were(stack, name, query):
    load_sample(stack, name)
    assert listed(stack, query) == by_id(sample(name))


def test_rows_are_marked_and_share_their_jobs(stack):
    import_text(stack, lines(*many(3), *ALLOCS))
    jobs = {json.dumps(alloc["Job"], sort_keys=True) for alloc in ALLOCS}
    assert count_job_copies(stack) == len(jobs)
    assert stack.sql("SELECT count(*), bool_and(imported) FROM allocd.allocations") == [(15, True)]


def test_the_counter_passes_the_highest_index_and_namespaces_appear(stack):
    index = stack.get("/v1/allocations").index + 5000
    import_text(stack, lines({**ALLOC, "Namespace": "new-one", "ModifyIndex": index}))
    reply = stack.get("/v1/allocations?namespace=new-one")
    assert (reply.index, reply.json()[0]["ModifyIndex"]) == (index + 1, index)


def test_an_event_stream_gives_each_allocations_last_state(stack):
    stream = (SAMPLES / "events-allocation.ndjson").read_text()
    last = by_id(event["Payload"]["Allocation"] for line in stream.splitlines()
                 for event in json.loads(line).get("Events", []))

    printed = import_text(stack, stream + lines(stream_event({"ID": "x"}, "Node"),
                                                stream_event({}, "Job")))

    assert printed == ("9 allocations (9 added, 0 updated, 0 unchanged); "
                       "skipped 2 events of other topics")
    assert {id: without(get_alloc(stack, id), "Job") for id in last} == last


def test_the_clis_json_loads_and_gives_way_to_the_apis(stack, nomad):
    import_text(stack, lines(*ALLOCS))
    status = ["alloc", "status", "-namespace=*"]
    whole, table = nomad(*status, "-json", ID).stdout, nomad(*status, "-json").stdout
    stubs = listed(stack)

    assert import_text(stack, whole + table) == "12 allocations (0 added, 0 updated, 12 unchanged)"

    stack.empty()
    assert import_text(stack, whole + table) == "12 allocations (12 added, 0 updated, 0 unchanged)"
    assert json.loads(nomad(*status, "-json").stdout) == json.loads(table)
    assert json.loads(nomad(*status, "-json", ID).stdout) == json.loads(whole)
    assert "Services" not in get_alloc(stack)
    assert get_alloc(stack)["CreateTime"] == ALLOC["CreateTime"]

    assert import_text(stack, lines(*ALLOCS)) == "12 allocations (0 added, 12 updated, 0 unchanged)"
    assert (get_alloc(stack), listed(stack)) == (ALLOC, stubs)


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


def test_odd_text_and_unknown_members_survive_and_secrets_do_not(stack):
    alloc = copy.deepcopy(ALLOC) | {"Novel": {"a": [1.5, None]}}
    task = next(iter(alloc["TaskStates"].values()))
    task["Events"][0]["Message"] = alloc["Job"]["Name"] = "a\0b \\u0000 '\"\\ 😀\r\n"

    import_text(stack, lines({**alloc, "SignedIdentities": {"web": "planted"}}))

    assert get_alloc(stack) == alloc
    assert listed(stack)[ID]["TaskStates"] == alloc["TaskStates"]


def test_half_a_surrogate_pair_becomes_the_replacement_character(stack):
    import_text(stack, lines({**ALLOC, "Name": "a\ud83d-\ude00b"}))
    assert get_alloc(stack)["Name"] == "a\ufffd-\ufffdb"


GOOD = lines(*many(200))  # several steps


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
    """It skips a table that is being vacuumed or analyzed, and prints no warning about that."""
    stubs = lines(*({**without(STUB, "TaskStates"), "ID": a["ID"]} for a in many(1234)))
    with closing(stack.connect()) as vacuum:
        lock_services_for_vacuum(vacuum)
        import_text(stack, stubs)
    assert estimated_allocs(stack) == 1234

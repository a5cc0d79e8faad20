"""`allocd import` of bad files, and imports that are slow or cut off."""
import gzip
import json
import subprocess

import pytest

from alloc_records import sample
from import_samples import (ALLOC, ALLOCS, ID, SERVICES, STUB, by_id, import_text, lines, listed,
                            many, start_import, stream_event, without)
from polling import wait_until
from private_schema.ingest import import_footprint
from stack import SAMPLES

GOOD = lines(*many(200))  # several batches
BAD = {
    "wrong type": (lines({**ALLOC, "CreateTime": "1"}), "CreateTime: expected a whole number"),
    "bad id": (lines({**ALLOC, "NodeID": "n1"}), "NodeID: UUID must be 36 characters"),
    "no index": (lines(without(ALLOC, "ModifyIndex")), "ModifyIndex is missing"),
    "bad namespace": (lines({**ALLOC, "Namespace": "a b"}), 'Namespace: "a b" is not'),
    "bad stub": (lines({**STUB, "JobVersion": "1"}), "JobVersion: expected a whole number"),
    "bad event": (lines(stream_event({**ALLOC, "Name": 1})),
                  "Events[0]: Payload.Allocation: Name: "),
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


STAGING = """SELECT pid FROM pg_stat_activity
              WHERE application_name = 'allocd import' AND backend_xid IS NOT NULL"""


def test_a_slow_import_holds_up_no_writer_and_a_lost_one_changes_nothing(stack):
    with start_import(stack, stderr=subprocess.PIPE) as slow:
        slow.stdin.write(GOOD)
        slow.stdin.flush()
        [(backend,)] = wait_until(lambda: stack.sql(STAGING), what="a staged batch")

        import_text(stack, lines(ALLOC))
        stack.sql("SELECT pg_terminate_backend(%s, 30000)", backend)
        _, errors = slow.communicate(timeout=60)

    assert slow.returncode == 1 and "database unavailable" in errors
    assert list(listed(stack)) == [ID]


@pytest.mark.parametrize("text", ["", "\ufeff \r\n\n"])
def test_an_empty_file_fails_and_an_empty_list_does_not(stack, tmp_path, text):
    path = tmp_path / "dump.json"
    path.write_text(text)
    done = stack.run("import", path)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"{path}: it is empty" in done.stderr

    for nothing in "[]", "{}\n":
        assert import_text(stack, text + nothing) == "no allocations or services"

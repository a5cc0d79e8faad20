"""`allocd import` of bad files, and imports that are slow or cut off."""
import gzip
import json
import os
from pathlib import Path

import pytest

from alloc_records import sample
from import_samples import (ALLOC, ALLOCS, ID, SERVICES, STUB, by_id, import_text, lines, listed,
                            many, start_import, stream_event, without)
from polling import wait_until
from private_schema.ingest import import_footprint
from stack import SAMPLES

GOOD = lines(*many(200))  # several steps
SPILLING = lines(*many(500))  # more than is staged in memory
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


def test_a_slow_import_holds_up_no_writer_and_a_killed_one_leaves_nothing(stack, tmp_path):
    with start_import(stack, env={"TMPDIR": str(tmp_path)}) as slow:
        slow.stdin.write(SPILLING)
        slow.stdin.flush()
        descriptors = Path(f"/proc/{slow.pid}/fd")
        wait_until(lambda: any(str(tmp_path) in os.readlink(fd) for fd in descriptors.iterdir()),
                   what="a temporary file")

        import_text(stack, lines(ALLOC))
        slow.kill()

    assert list(listed(stack)) == [ID]
    assert not list(tmp_path.iterdir())


def test_a_file_that_cannot_be_staged_changes_nothing(stack, tmp_path):
    before = import_footprint(stack)
    done = stack.run("import", "-", input=SPILLING, env={"TMPDIR": str(tmp_path / "missing")})
    assert done.returncode == 1 and f"cannot make a temporary file in {tmp_path}" in done.stderr
    assert import_footprint(stack) == before


def test_a_job_is_checked_though_a_like_one_came_before(stack):
    for job in {"Job": {**ALLOC["Job"], "Priority": "1"}}, {"JOB": {"Priority": "1"}}:
        done = stack.run("import", "-", input=lines(ALLOC, {**ALLOC, **job}))
        assert done.returncode == 1 and "(record 2): Job.Priority: expected" in done.stderr


@pytest.mark.parametrize("text", ["", "\ufeff \r\n\n"])
def test_an_empty_file_fails_and_an_empty_list_does_not(stack, tmp_path, text):
    path = tmp_path / "dump.json"
    path.write_text(text)
    done = stack.run("import", path)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"{path}: it is empty" in done.stderr

    for nothing in "[]", "{}\n":
        assert import_text(stack, text + nothing) == "no allocations or services"

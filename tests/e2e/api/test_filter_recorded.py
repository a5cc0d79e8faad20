"""Replays what real Nomad answered to generated filters (see tests/tools/record-filters).

FILTER_RECORDING names another recording, for a longer run with another seed.
"""
import json
import os
from pathlib import Path
from urllib.parse import urlencode

from alloc_records import load
from stack import SAMPLES

# Nomad answers 200 if no row reaches the term. allocd refuses it all the same.
UNKNOWN_MEMBER = "couldn't find key: struct field with name"


def test_rows_are_nomads_wherever_it_answers(stack):
    recording = Path(os.environ.get("FILTER_RECORDING", SAMPLES / "filters.ndjson"))
    lines = [json.loads(line) for line in recording.read_bytes().splitlines()]
    ids = [each["ID"] for each in load(stack, [line for line in lines if "ID" in line])]
    cases = [line for line in lines if "filter" in line]
    assert sum(case["status"] == 200 and 0 < len(case["rows"]) < len(ids) for case in cases) > 100

    wrong, unknown = [], 0
    for case in cases:
        query = {name: case[name] for name in ("filter", "namespace", "prefix") if name in case}
        reply = stack.get("/v1/allocations?" + urlencode({"namespace": "*", **query}))
        ours = (sorted(ids.index(row["ID"]) for row in reply.json()) if reply.status == 200
                else reply.text)
        if reply.status == 400 and UNKNOWN_MEMBER in reply.text:
            unknown += case["status"] == 200
        elif reply.status not in (200, 400) or (case["status"] == 200 and ours != case["rows"]):
            wrong.append(f"{query}\n    Nomad: {case.get('rows')}\n    allocd: {ours}")
    assert not wrong, f"{len(wrong)} of {len(cases)} differ:\n" + "\n".join(wrong[:40])
    assert unknown < len(cases) / 100

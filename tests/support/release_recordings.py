"""What a release of allocd stored and answered, as tests/tools/record-release records it."""
import json

from replies import ok
from stack import SAMPLES

RECORDINGS = SAMPLES / "released"

VIEWS = ["allocations", "allocation_history", "task_states", "task_events", "services", "nodes",
         "audit"]


def answers_of(stack, paths):
    return {path: ok(stack.get(path)).json() for path in paths}


def rows_of(stack, view):
    return [json.loads(row) for row, in
            stack.sql(f"SELECT to_jsonb(v)::text FROM allocd.{view} AS v")]

"""What a release of allocd stored and answered, as tests/tools/record-release records it."""
import json
from urllib.parse import quote

from identities import JWKS
from replies import ok
from stack import SAMPLES

RECORDINGS = SAMPLES / "released"

VIEWS = ["allocations", "allocation_history", "task_states", "task_events", "services", "nodes",
         "audit"]

# The recordings grow older, and nothing of them is to expire while the test reads them.
CENTURY = "876000h"
PATIENT = ["--collect-after", CENTURY, "--history-retention", CENTURY, "--heartbeat-ttl", "1h"]


def paths_of(stack):
    def listed(path):
        return ok(stack.get(f"/v1/{path}?namespace=*")).json()
    return [
        JWKS, "/v1/allocations?namespace=*&collected=true",
        *(f"/v1/{path}?namespace=*" for path in [
            "allocations", "jobs", "evaluations", "nodes", "namespaces", "services", "vars",
            "acl/tokens", "acl/policies", "operator/keyring/keys"]),
        *(f"/v1/allocation/{each['ID']}{part}" for each in listed("allocations")
          for part in ["", "/history"]),
        *(f"/v1/job/{quote(each['ID'], safe='')}{part}?namespace={each['Namespace']}"
          for each in listed("jobs") for part in ["", "/summary"])]


def answers_of(stack, paths):
    return {path: ok(stack.get(path)).json() for path in paths}


def rows_of(stack, view):
    return [json.loads(row) for row, in
            stack.sql(f"SELECT to_jsonb(v)::text FROM allocd.{view} AS v")]


def cut_to(new, old):
    """`new`, without the members that a later release may add to what was `old`."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {name: cut_to(new[name], old[name]) for name in old if name in new}
    if isinstance(new, list) and isinstance(old, list):
        return [cut_to(*pair) for pair in zip(new, old)] + new[len(old):]
    return new


def expect_as_recorded(server, recorded):
    """The API and the views give all that they gave then."""
    for path, answer in answers_of(server, recorded.answers).items():
        assert cut_to(answer, recorded.answers[path]) == recorded.answers[path], path

    def in_order(rows, columns):
        return sorted(json.dumps({name: row[name] for name in columns}) for row in rows)
    for view, rows in recorded.views.items():
        assert in_order(rows_of(server, view), rows[0]) == in_order(rows, rows[0]), view

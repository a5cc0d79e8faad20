"""Sibling jobs share their storage, and each allocation still has its own job whole."""
import base64
import secrets

from alloc_records import allocation, load
from fake_node import add_node, live
from job_runs import fetch, register
from job_specs import batch, task
from private_schema.history import age_history, prune_history
from private_schema.ingest import drop
from private_schema.storage import bytes_of_job_copies
from replies import ok

BULK = 20_000


def test_dispatched_jobs_store_what_they_share_once(stack):
    add_node(stack)
    register(stack, {**batch(task(Env={"BULK": secrets.token_hex(BULK // 2)})),
                     "ParameterizedJob": {"MetaRequired": ["n"]}})
    for n in range(5):
        name = ok(stack.put("/v1/job/web/dispatch", {
            "Meta": {"n": str(n)}, "Priority": 10 + n,
            "Payload": base64.b64encode(b"x" * n).decode()})).json()["DispatchedJobID"]
        alloc, = live(stack, name)
        job = fetch(stack, alloc)["Job"]
        assert (job["ID"], job["Meta"], job["Priority"]) == (name, {"n": str(n)}, 10 + n)
        assert len(job["TaskGroups"][0]["Tasks"][0]["Env"]["BULK"]) == BULK
    assert BULK < bytes_of_job_copies(stack) < 1.5 * BULK


def test_what_siblings_share_stays_until_the_last_of_them_is_pruned(stack):
    jobs = [{"ID": f"p/periodic-{n}", "ParentID": "p", "Version": 0, "Unknown": [n // 2],
             "TaskGroups": [{"Name": "g"}], **({"Meta": None} if n else {})} for n in range(3)]
    allocs = load(stack, [{**allocation(), "Job": job} for job in jobs])
    while allocs:
        assert [fetch(stack, each)["Job"] for each in allocs] == jobs[-len(allocs):]
        drop(stack, allocs.pop(0))
        age_history(stack, 91)
        prune_history(stack)
    assert bytes_of_job_copies(stack) == 0

"""The collection of finished allocations' files, on request and by the agent itself."""
import pytest

from job_runs import fetch, finish_batch, run, run_listeners
from job_specs import job
from polling import wait_until
from replies import outcome
from streams import of_alloc, of_files


@pytest.fixture
def alloc(stack, agent):
    return run_listeners(stack, agent)


def test_gc_removes_the_files_of_what_has_finished_and_keeps_the_record(stack, agent, alloc):
    first, second = finish_batch(stack, "first"), finish_batch(stack, "second")
    for _ in range(2):
        assert outcome(stack.get(of_alloc(first, "gc"))) == (200, "")
        assert [agent.path(each).exists() for each in (alloc, first, second)] == [True, False, True]
    assert outcome(stack.put(f"/v1/client/gc?node_id={agent.id}")) == (200, "")
    assert [agent.path(each).exists() for each in (alloc, second)] == [True, False]
    assert fetch(stack, first)["ClientStatus"] == "complete"
    assert stack.get(of_files(first, "ls")).status == 404


def test_an_agent_collects_the_oldest_past_its_count(stack, new_agent):
    agent = new_agent("--gc-max-allocs", 2, "--gc-disk-percent", 100).start()
    allocs = [run(stack, job()), *(finish_batch(stack, name) for name in "abc")]
    wait_until(lambda: not agent.path(allocs[1]).exists())
    assert [agent.path(each).exists() for each in allocs] == [True, False, True, True]


def test_an_agent_collects_while_its_disk_is_too_full(stack, new_agent):
    agent = new_agent("--gc-disk-percent", 0).start()
    running, finished = run(stack, job()), finish_batch(stack, "batch")
    wait_until(lambda: not agent.path(finished).exists())
    assert agent.path(running).exists()

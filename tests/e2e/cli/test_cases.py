"""The files in tests/samples/cases, each of which begins with its right result."""
import subprocess

import pytest

from job_runs import allocs_of, await_allocs, await_event
from nomad_cli import environment
from polling import wait_until
from replies import ok, printed
from stack import SAMPLES


def case(number):
    path, = (SAMPLES / "cases").glob(f"{number}-*")
    return path


def load(stack, number):
    printed(stack.run("import", case(number)))


@pytest.mark.parametrize("number, name, output", [
    (1, "escape-a", "colour is teal, code %{x}\n"), (2, "path-a", "found\n")])
def test_a_job_prints_its_right_output(stack, agent, nomad, number, name, output):
    printed(nomad("job", "run", "-detach", case(number)))
    alloc, = await_allocs(stack, "complete", name=name)
    assert printed(nomad("alloc", "logs", alloc["ID"])) == output


def test_following_logs_begins_with_what_was_already_written(stack, agent, nomad, tmp_path):
    printed(nomad("job", "run", "-detach", case(3)))
    alloc, = await_allocs(stack, "running", name="follow-a")
    wait_until(lambda: agent.output(alloc, stream="stderr"))
    with (tmp_path / "out").open("w") as out:
        follower = subprocess.Popen([nomad.path, "alloc", "logs", "-f", "-job", "follow-a"],
                                    env={**environment(), **stack.env}, stdout=out, stderr=out)
    try:
        wait_until(lambda: sorted((tmp_path / "out").read_text().split()) == ["ready", "warning"])
        assert follower.poll() is None
    finally:
        follower.kill()
        follower.wait()


def test_a_dispatch_without_its_optional_payload_gets_an_empty_file(stack, agent, nomad):
    printed(nomad("job", "run", case(5)))
    printed(nomad("job", "dispatch", "-detach", "payload-a"))
    child, = ok(stack.get("/v1/jobs?prefix=payload-a/")).json()
    alloc, = await_allocs(stack, "complete", name=child["ID"])
    assert printed(nomad("alloc", "logs", alloc["ID"])) == "0 local/input.txt\n"


def test_a_task_that_has_not_started_has_no_logs(stack, agent, nomad):
    printed(nomad("job", "run", "-detach", case(6)))
    alloc, = wait_until(lambda: allocs_of(stack, "early-a"))
    await_event(stack, alloc, "Started", task="wait")
    done = nomad("alloc", "logs", alloc["ID"], "t")
    assert done.returncode == 1 and "404" in done.stderr
    assert 'task "t" not started yet. No logs available' in done.stderr


def test_resources_in_their_oldest_form_count(stack):
    load(stack, 7)
    assert stack.sql("SELECT cpu_mhz, memory_mb FROM allocd.allocation_history") == [(250, 512)]


def test_the_cli_shows_a_stub_without_a_job_version(stack, nomad):
    load(stack, 8)
    printed(nomad("alloc", "status", "-verbose", "5d0c9a70-1111-4222-8333-000000000003"))


def test_events_without_times_stay_apart(stack):
    load(stack, 9)
    assert stack.sql("SELECT count(*) FROM allocd.task_events") == [(3,)]


def test_a_record_without_a_modify_time_keeps_its_own_month(stack):
    load(stack, 10)
    assert stack.sql("SELECT to_char(changed_at, 'YYYY-MM') FROM allocd.allocation_history") == [
        ("2018-04",)]

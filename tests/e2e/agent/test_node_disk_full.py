"""Tasks on a node whose disk is full, and orders that cannot be written."""
import os
import signal
from contextlib import suppress

import pytest

import processes
from durations import HOUR
from job_runs import (KILLED, STARTED, await_allocs, await_event, await_output, await_status,
                      events, messages, pids_of, register, run, stop_job)
from job_specs import NO_RESCHEDULE, NO_RESTART, batch, group, job, task
from node_disks import fill, make_room, needs_mounts, own_disk
from polling import wait_until
from replies import ok


@pytest.fixture
def small(new_agent):
    with own_disk(new_agent(), "tmpfs", "size=512m") as agent:
        # The node has said how much room it has; less of it is sooner filled.
        assert os.system(f"mount -o remount,size=4m {agent.directory}") == 0
        yield agent


@needs_mounts
@pytest.mark.parametrize("crashes", [False, True])
def test_a_task_that_succeeds_on_a_full_disk_is_not_run_again(stack, small, tmp_path, crashes):
    script = f"echo ran >> {tmp_path}/runs; until [ -e {tmp_path}/go ]; do sleep 0.02; done"
    alloc = run(stack, batch(task(script), RestartPolicy={"Attempts": 3}))
    [supervisor] = processes.children(small.process.pid)
    fill(small)
    if crashes:
        small.stop(signal.SIGKILL)
    (tmp_path / "go").touch()
    wait_until(lambda: not processes.process(supervisor.pid))
    if crashes:
        small.start()

    assert events(await_status(stack, alloc, "complete")) == [*STARTED, "Terminated"]
    assert (tmp_path / "runs").read_text() == "ran\n"


@needs_mounts
def test_however_little_room_is_left_a_task_starts_and_stops_or_says_why_not(stack, small):
    outcomes = set()
    for pages in range(12):
        fill(small)
        filler = small.directory / "filler"
        os.truncate(filler, filler.stat().st_size - pages * 4096)
        name = f"with-{pages}"
        register(stack, job(group(task(), RestartPolicy=NO_RESTART, ReschedulePolicy=NO_RESCHEDULE),
                            name=name))
        [alloc] = wait_until(lambda: [
            each for each in ok(stack.get(f"/v1/job/{name}/allocations")).json()
            if each["ClientStatus"] != "pending"])
        outcomes.add(alloc["ClientStatus"])
        if alloc["ClientStatus"] == "failed":
            assert any("No space left" in each or "disk full" in each for each in messages(alloc))
        else:
            fill(small)
            stop_job(stack, name=name)
            assert events(await_status(stack, alloc, "complete")) == [*STARTED, *KILLED]
        assert pids_of(alloc) == []
    assert outcomes == {"failed", "running"}


@needs_mounts
def test_a_restart_that_could_not_be_saved_outlives_the_agent(stack, small, tmp_path):
    script = f"""trap 'touch {tmp_path}/told; until [ -e {tmp_path}/go ]; do sleep 0.02; done
                       exit 1' INT; echo up; while :; do sleep 0.02; done"""
    alloc = run(stack, batch(task(script, KillTimeout=HOUR)))
    await_output(small, alloc, "up")
    fill(small)
    ok(stack.put(f"/v1/client/allocation/{alloc['ID']}/restart", {}))
    wait_until((tmp_path / "told").exists)
    small.stop(signal.SIGKILL)
    make_room(small)
    (tmp_path / "go").touch()

    small.start()
    await_output(small, alloc, "up\nup\n")


def test_orders_that_cannot_be_written_are_given_again(stack, agent):
    script = "trap 'echo got' USR1; echo up; while :; do sleep 0.02; done"
    alloc = run(stack, job(group(task(script, KillSignal="SIGUSR2"))))
    await_output(agent, alloc, "up")
    [supervisor] = processes.children(agent.process.pid)

    def with_fifo_full(order, kind):
        os.kill(supervisor.pid, signal.SIGSTOP)
        fifo = os.open(agent.directory / "state" / alloc["ID"] / "0.orders",
                       os.O_WRONLY | os.O_NONBLOCK)
        try:
            with suppress(BlockingIOError):
                while True:
                    os.write(fifo, bytes(4096))
            order()
            await_event(stack, alloc, kind)
        finally:
            os.close(fifo)
            os.kill(supervisor.pid, signal.SIGCONT)

    with_fifo_full(lambda: ok(stack.put(f"/v1/client/allocation/{alloc['ID']}/signal",
                                        {"Signal": "SIGUSR1"})), "Signaling")
    await_output(agent, alloc, "got")
    with_fifo_full(lambda: stop_job(stack), "Killing")
    await_allocs(stack, "complete")

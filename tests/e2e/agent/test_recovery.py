"""Tasks through the death of their agent, their supervisor, their server or their node."""
import os
import signal

import processes
from agent_process import Agent
from durations import HOUR, MILLISECOND
from job_runs import (KILLED, STARTED, await_allocs, await_event, await_output, await_status, event,
                      events, fetch, messages, pids_of, register, run, set_flag, stop_job,
                      until_flag, with_status)
from job_specs import batch, group, job, task
from polling import wait_until
from replies import ok
from stack import run_allocd

LASTING = "echo up; exec sleep 600"


def only_pid(agent, alloc):
    await_output(agent, alloc, "up")
    [pid] = wait_until(lambda: pids_of(alloc))
    return pid


def test_a_killed_agent_takes_up_its_running_task(stack, agent):
    alloc = run(stack, job(group(task(LASTING))))
    pid = only_pid(agent, alloc)
    agent.stop(signal.SIGKILL)
    agent.start()
    run(stack, batch(task("true"), name="later"), "complete")
    assert pids_of(alloc) == [pid]

    stop_job(stack)
    assert events(await_status(stack, alloc, "complete")) == [*STARTED, *KILLED]
    assert (pids_of(alloc), agent.output(alloc)) == ([], "up\n")


def test_an_agent_reports_the_exit_that_it_missed(stack, agent):
    alloc = run(stack, batch(task(f"{until_flag()}; echo alone; exit 3")))
    [supervisor] = processes.children(agent.process.pid)
    agent.stop(signal.SIGKILL)
    set_flag(agent, alloc)
    wait_until(lambda: not processes.process(supervisor.pid))
    agent.start()

    alloc = await_status(stack, alloc, "failed")
    assert messages(alloc)[3:] == ["Exit Code: 3", "Policy allows no restarts"]
    assert agent.output(alloc) == "alone\n"


def test_an_agent_carries_out_the_stop_that_it_missed(stack, agent):
    alloc = run(stack, job())
    assert agent.stop() == 0
    stop_job(stack)
    assert pids_of(alloc)

    agent.start()
    assert events(await_status(stack, alloc, "complete")) == [*STARTED, *KILLED]


def test_an_agent_killed_while_it_starts_tasks_runs_each_exactly_once(stack, agent):
    count = 16
    register(stack, batch(task("echo ran"), Count=count))
    for launched in 1, 5, 10:
        wait_until(lambda: len(list(agent.directory.glob("state/*/0.events"))) >= launched)
        agent.stop(signal.SIGKILL)
        agent.start()

    for alloc in await_allocs(stack, *["complete"] * count):
        assert agent.output(alloc) == "ran\n"
        assert events(alloc) == [*STARTED, "Terminated"]


def test_spent_restart_attempts_survive_the_agent(stack, agent):
    policy = {"Attempts": 1, "Delay": MILLISECOND, "Interval": HOUR, "Mode": "fail"}
    script = f"echo ran; test -e again && {until_flag()}; touch again; false"
    register(stack, batch(task(script), RestartPolicy=policy))
    [alloc] = wait_until(lambda: with_status(stack, "running"))
    await_event(stack, alloc, "Started", count=2)
    agent.stop(signal.SIGKILL)
    agent.start()

    set_flag(agent, alloc)
    await_status(stack, alloc, "failed")
    assert agent.output(alloc) == "ran\n" * 2


def test_a_task_whose_supervisor_is_killed_is_ended_whole_and_run_again(stack, agent):
    alloc = run(stack, batch(task(f"setsid sleep 600 & {LASTING}")))
    await_output(agent, alloc, "up")
    wait_until(lambda: len(pids_of(alloc)) == 2)
    [supervisor] = processes.children(agent.process.pid)
    before = processes.descendants(supervisor.pid)
    os.kill(supervisor.pid, signal.SIGKILL)

    alloc = await_event(stack, alloc, "Started", count=2)
    assert events(alloc) == [*STARTED, "Terminated", "Restarting", "Started"]
    assert "supervisor was killed" in event(alloc, "Terminated")["Message"]
    assert [each for each in before if processes.process(each.pid)] == []


def test_a_second_agent_refuses_a_directory_in_use(stack, agent):
    done = run_allocd("agent", "--dir", agent.directory, "--server", stack.address)
    assert done.returncode == 1
    assert "another agent is running" in done.stderr


def test_an_agent_with_damaged_state_refuses_to_start_and_names_the_file(stack, agent):
    alloc = run(stack, job(group(task(LASTING))))
    pid = only_pid(agent, alloc)
    agent.stop()
    progress = agent.directory / "state" / alloc["ID"] / "progress.json"
    progress.write_text("{")

    assert agent.launch().process.wait(timeout=30) == 1
    assert f"{progress} is damaged" in agent.log()
    assert pids_of(alloc) == [pid]


def test_an_agent_without_the_right_to_register_says_what_it_needs(new_agent):
    agent = new_agent().launch(token="00000000-0000-0000-0000-000000000001")
    assert agent.process.wait(timeout=30) == 1
    assert 'node { policy = "write" }' in agent.log()


def test_tasks_run_and_restart_through_an_outage_of_the_server(fresh_stack, new_agent):
    stack = fresh_stack
    agent = new_agent(stack=stack).start()
    steady = run(stack, job(group(task(LASTING)), name="steady"))
    pid = only_pid(agent, steady)
    policy = {"Attempts": 1, "Delay": MILLISECOND, "Interval": HOUR, "Mode": "fail"}
    failing = run(stack, batch(task(f"{until_flag()}; echo ran; exit 3"), RestartPolicy=policy))

    assert stack.stop() == 0
    set_flag(agent, failing)
    await_output(agent, failing, "ran\nran\n")
    stack.start()

    assert events(await_status(stack, failing, "failed")) == [
        *STARTED, "Terminated", "Restarting", "Started", "Terminated", "Not Restarting"]
    assert (fetch(stack, steady)["ClientStatus"], pids_of(steady)) == ("running", [pid])
    run(stack, batch(task("true"), name="later"), "complete")


def test_dev_ends_its_tasks_when_it_stops_and_resumes_them_when_it_starts(new_stack):
    stack = new_stack(agent=True).start()
    agent = Agent(stack, stack.directory / "agent")
    alloc = run(stack, batch(task(f"setsid sleep 600 & {LASTING}")))
    await_output(agent, alloc, "up")
    assert stack.stop() == 0
    assert pids_of(alloc) == []

    stack.start()
    alloc = await_event(stack, alloc, "Started", count=2)
    assert events(alloc) == [*STARTED, "Terminated", "Restarting", "Started"]
    await_output(agent, alloc, "up\nup\n")
    assert [each["ID"] for each in await_allocs(stack, "running")] == [alloc["ID"]]


def test_a_stopped_allocation_is_replaced(stack, new_agent):
    new_agent().start(), new_agent().start()
    first = run(stack, job())
    ok(stack.put(f"/v1/allocation/{first['ID']}/stop"))

    await_allocs(stack, "complete", "running")
    [second] = with_status(stack, "running")
    assert fetch(stack, second)["PreviousAllocation"] == first["ID"]
    assert (pids_of(first), second["Name"]) == ([], first["Name"])
    wait_until(lambda: pids_of(second))


def test_a_killed_nodes_work_moves_and_on_its_return_it_ends_the_stale_copy(new_stack, new_agent):
    stack = new_stack().start(env={"ALLOCD_HEARTBEAT_TTL": "3s"})
    one = new_agent(stack=stack).start()
    stale = run(stack, job(group(task(LASTING))))
    pid = only_pid(one, stale)
    other = new_agent(stack=stack).start()
    one.stop(signal.SIGKILL)

    await_allocs(stack, "lost", "running")
    [moved] = with_status(stack, "running")
    assert moved["NodeID"] == other.id
    assert pids_of(stale) == [pid]

    one.start()
    stale = await_event(stack, stale, "Killed")
    assert (stale["ClientStatus"], pids_of(stale), one.output(stale)) == ("lost", [], "up\n")
    assert ok(stack.get(f"/v1/node/{one.id}")).json()["Status"] == "ready"
    assert [each["ID"] for each in with_status(stack, "running")] == [moved["ID"]]

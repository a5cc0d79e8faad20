"""The order in which tasks start, restart and end, and the events that tell of it."""
import json
import re

import pytest

from durations import HOUR, MILLISECOND, SECOND
from job_runs import (KILLED, STARTED, allocs_of, await_alloc, await_allocs, await_event,
                      await_output, await_status, event, events, fetch, messages, pids_of, register,
                      run, set_flag, stop_job, until_flag)
from job_specs import NO_RESCHEDULE, batch, group, job, task
from polling import wait_until
from replies import ok, printed
from stack import SAMPLES

ENDED = [*STARTED, "Terminated"]
DELAY = "Waiting for shutdown delay"


def hooked(hook, script, name, sidecar=False):
    return task(script, name, Lifecycle={"Hook": hook, "Sidecar": sidecar})


def moment(alloc, name, kind):
    return event(alloc, kind, name)["Time"]


def policy(attempts, mode="fail"):
    return {"Attempts": attempts, "Mode": mode, "Delay": 10 * MILLISECOND, "Interval": HOUR}


def test_hooks_run_before_beside_and_after_the_main_task(stack, agent):
    alloc = run(stack, batch(
        hooked("poststop", "true", "after"), hooked("poststart", "touch ../alloc/go", "post"),
        task(until_flag()), hooked("prestart", "true", "pre"),
        hooked("prestart", "exec sleep 600", "side", sidecar=True)), "complete")

    for name in "pre", "t", "post", "after":
        assert events(alloc, name) == ENDED
    assert events(alloc, "side") == [*STARTED, "Main Tasks Dead", *KILLED]
    assert moment(alloc, "side", "Started") < moment(alloc, "t", "Task Setup")
    order = [moment(alloc, *step) for step in [
        ("pre", "Terminated"), ("t", "Task Setup"), ("t", "Started"), ("post", "Task Setup"),
        ("t", "Terminated"), ("side", "Killing"), ("side", "Terminated"), ("after", "Task Setup")]]
    assert order == sorted(order)


def test_a_failed_prestart_task_keeps_the_main_task_from_starting(stack, agent):
    alloc = run(stack, batch(task(), hooked("prestart", "false", "pre"),
                             hooked("poststop", "true", "after")), "failed")
    assert events(alloc, "pre") == [*ENDED, "Not Restarting"]
    assert events(alloc) == ["Received", "Sibling Task Failed", "Killing"]
    assert events(alloc, "after") == ENDED


def test_a_failed_task_ends_its_siblings(stack, agent):
    alloc = run(stack, batch(task(), task(f"{until_flag()}; exit 1", "bad")))
    await_event(stack, alloc, "Started")
    set_flag(agent, alloc)

    alloc = await_status(stack, alloc, "failed")
    assert events(alloc) == [*STARTED, "Sibling Task Failed", *KILLED]
    assert messages(alloc)[3] == 'Task\'s sibling "bad" failed'
    assert [alloc["TaskStates"][name]["Failed"] for name in ("t", "bad")] == [False, True]


def test_the_leaders_end_ends_the_others(stack, agent):
    alloc = run(stack, batch(task(), task(until_flag(), "leader", Leader=True)))
    await_event(stack, alloc, "Started")
    set_flag(agent, alloc)
    assert events(await_status(stack, alloc, "complete")) == [*STARTED, "Leader Task Dead", *KILLED]


def test_a_stop_ends_the_leader_then_the_others_then_sidecars_and_runs_poststop(stack, agent):
    alloc = run(stack, job(group(
        hooked("poststart", "exec sleep 600", "side", sidecar=True), task(),
        task(name="leader", Leader=True), hooked("poststop", "true", "after"))))
    await_event(stack, alloc, "Started", "side")
    stop_job(stack)

    alloc = await_status(stack, alloc, "complete")
    order = [moment(alloc, name, kind) for name in ("leader", "t", "side") for kind in KILLED]
    order.append(moment(alloc, "after", "Started"))
    assert order == sorted(order)


def test_a_sidecar_that_exits_is_restarted_even_in_a_batch_job(stack, agent):
    once = "test -e ran && exec sleep 600; touch ran"
    alloc = run(stack, batch(task(), hooked("prestart", once, "side", sidecar=True),
                             RestartPolicy=policy(1)))
    alloc = await_event(stack, alloc, "Started", "side", count=2)
    assert events(alloc, "side") == [*ENDED, "Restarting", "Started"]


def test_a_service_that_exits_is_restarted_until_its_attempts_are_spent(stack, agent):
    alloc = run(stack, job(group(task("echo ran"), RestartPolicy=policy(2),
                                 ReschedulePolicy=NO_RESCHEDULE)), "failed")
    assert agent.output(alloc) == "ran\n" * 3
    assert alloc["TaskStates"]["t"]["Restarts"] == 2
    assert messages(alloc)[-1] == (
        'Exceeded allowed attempts 2 in interval 1h0m0s and mode is "fail"')


def test_mode_delay_waits_out_the_interval_and_a_stop_ends_the_wait(stack, agent):
    register(stack, batch(task("echo ran; false"), RestartPolicy=policy(1, "delay")))
    [alloc] = wait_until(lambda: allocs_of(stack))
    alloc = await_event(stack, alloc, "Restarting", count=2)
    assert alloc["ClientStatus"] == "pending"
    assert event(alloc, "Restarting")["StartDelay"] > HOUR / 2

    stop_job(stack)
    await_status(stack, alloc, "complete")
    assert agent.output(alloc) == "ran\n" * 2


def test_a_task_is_stopped_by_its_kill_signal(stack, agent):
    script = f"trap 'echo bye; exit 7' USR1; echo up; {until_flag()}"
    alloc = run(stack, job(group(task(script, KillSignal="SIGUSR1", KillTimeout=25 * SECOND))))
    await_output(agent, alloc, "up")
    stop_job(stack)

    assert messages(await_status(stack, alloc, "complete"))[3:] == [
        "Sent interrupt. Waiting 25s before force killing", "Exit Code: 7",
        "Task successfully killed"]
    assert agent.output(alloc) == "up\nbye\n"


def test_a_task_that_ignores_the_signal_is_killed_after_its_kill_timeout(stack, agent):
    timeout = 300 * MILLISECOND
    alloc = run(stack, job(group(task("trap '' INT; echo up; sleep 600", KillTimeout=timeout))))
    await_output(agent, alloc, "up")
    stop_job(stack)

    alloc = await_status(stack, alloc, "complete")
    assert messages(alloc)[-2] == "Exit Code: 137, Signal: 9"
    assert moment(alloc, "t", "Terminated") - moment(alloc, "t", "Killing") >= timeout


def test_a_task_runs_on_through_its_shutdown_delay(stack, agent):
    delay = 300 * MILLISECOND
    alloc = run(stack, job(group(task(ShutdownDelay=delay))))
    stop_job(stack)

    alloc = await_status(stack, alloc, "complete")
    assert events(alloc) == [*STARTED, "Killing", DELAY, "Terminated", "Killed"]
    assert moment(alloc, "t", "Terminated") - moment(alloc, "t", "Killing") >= delay


@pytest.mark.parametrize("method, path", [
    ("DELETE", "/v1/job/web"), ("PUT", "/v1/allocation/{ID}/stop")])
def test_no_shutdown_delay_skips_the_delays_of_group_and_task(stack, agent, method, path):
    alloc = run(stack, job(group(task(ShutdownDelay=HOUR), ShutdownDelay=HOUR)))
    ok(stack.request(method, path.format(**alloc) + "?no_shutdown_delay=true"))
    assert events(await_status(stack, alloc, "complete")) == [*STARTED, *KILLED]


def test_no_shutdown_delay_cuts_short_a_delay_that_has_begun(stack, agent):
    alloc = run(stack, job(group(task(ShutdownDelay=HOUR))))
    ok(stack.put(f"/v1/allocation/{alloc['ID']}/stop"))
    await_event(stack, alloc, DELAY)
    assert pids_of(alloc)

    ok(stack.put(f"/v1/allocation/{alloc['ID']}/stop?no_shutdown_delay=true"))
    await_status(stack, alloc, "complete")


def story(alloc):
    """Without what differs between runs: times, and the jitter of a restart's delay."""
    def told(each):
        text = json.dumps({**each, "Time": 0, "StartDelay": each["StartDelay"] // SECOND})
        return json.loads(re.sub(r'(restarting in \d|start_delay": "\d)[.\d]*', r"\1", text))
    [state] = alloc["TaskStates"].values()
    return ([alloc["ClientStatus"], alloc["ClientDescription"], state["State"], state["Failed"]],
            [told(each) for each in state["Events"]])


def recorded(name, **members):
    return next(story(each) for each in json.loads((SAMPLES / "allocations.json").read_text())
                if each["Name"].startswith(name) and members.items() <= each.items())


newest_cli = pytest.mark.parametrize("nomad", ["1.11.3"], indirect=True)


def run_sample(nomad, name):
    printed(nomad("job", "run", "-detach", SAMPLES / f"jobs/{name}.nomad.hcl"))


@newest_cli
def test_the_sample_idle_runs_as_in_nomad(stack, agent, nomad):
    run_sample(nomad, "idle")
    for alloc in await_allocs(stack, *["running"] * 3, name="idle"):
        assert story(fetch(stack, alloc)) == recorded("idle.g[2]")
        await_alloc(stack, alloc, lambda now: (now.get("DeploymentStatus") or {}).get("Healthy"))


@newest_cli
def test_the_sample_flaky_fails_and_is_rescheduled_as_in_nomad(stack, agent, nomad):
    run_sample(nomad, "flaky")
    [first] = await_allocs(stack, "failed", name="flaky")
    assert story(fetch(stack, first)) == recorded("flaky")

    first = await_alloc(stack, first, lambda now: now.get("NextAllocation"))
    assert first["DesiredStatus"] == "stop"
    assert len(allocs_of(stack, "flaky")) == 2


@newest_cli
def test_the_sample_report_completes_as_in_nomad(stack, agent, nomad, tmp_path):
    # A dispatch may set only the meta that the job names.
    path = tmp_path / "report.nomad.hcl"
    path.write_text((SAMPLES / "jobs/report.nomad.hcl").read_text().replace('"40"', '"0"'))
    printed(nomad("job", "run", "-detach", path))
    said = printed(nomad("job", "dispatch", "-detach", "-meta", "customer=a", "report", "-",
                         input="{}"))

    [alloc] = await_allocs(stack, "complete", name=re.search(r"report/dispatch\S+", said)[0])
    assert story(fetch(stack, alloc)) == recorded("report", DesiredStatus="run")
    assert agent.output(alloc, "render") == "{}"


@newest_cli
def test_the_sample_monitor_runs_on_every_node_and_stops_as_in_nomad(stack, new_agent, nomad):
    agents = [new_agent().start(), new_agent().start()]
    run_sample(nomad, "monitor")
    allocs = await_allocs(stack, "running", "running", name="monitor")
    assert {alloc["NodeID"] for alloc in allocs} == {agent.id for agent in agents}

    stop_job(stack, name="monitor")
    outcome, told = recorded("monitor")
    for alloc in await_allocs(stack, "complete", "complete", name="monitor"):
        # The recorded one was also restarted by hand.
        assert story(fetch(stack, alloc)) == (outcome, told[:3] + told[-3:])

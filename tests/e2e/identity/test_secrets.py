"""Secret blocks with the provider `nomad`, and the sample jobs that use identities."""
import json
import os
import signal

import pytest

from acl_records import put_namespace, put_policy
from identities import dump, files_with, put_variable, secret, verify
from job_runs import (allocs_of, await_allocs, await_event, await_output, await_status, event,
                      events, fetch, pids_of, register, run, stop_job)
from job_specs import batch, group, job, task
from polling import wait_until
from private_schema.allocs import amend_allocs
from replies import printed
from stack import SAMPLES

AWKWARD = ("-----BEGIN KEY-----\nplanted+/=\r\n-----END KEY-----\n"
           " a b=\"c\" 'd' #e $HOME \\n ${NOMAD_ALLOC_ID} ${secret.s.other} ${secret.no.no} é\t")
WAITING = "Waiting for secrets"


def reader(*secrets, **members):
    return task('echo "$VALUE"; exec sleep 600', Secrets=list(secrets or [secret()]),
                Env={"VALUE": "${secret.s.a}"}, **members)


def await_waiting(stack, spec):
    register(stack, spec)
    alloc, = wait_until(lambda: allocs_of(stack))
    return await_event(stack, alloc, WAITING)


def proc_words(pid, name):
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read().decode().split("\0")


def test_values_arrive_byte_for_byte_and_reach_no_disk_log_or_event(stack, agent):
    put_variable(stack, "nomad/jobs/web", **{"a.b-c": AWKWARD, "other": "unused", "empty": ""})
    spec = task(Secrets=[secret()], Env={"VALUE": "<${secret.s.a.b-c}${secret.s.empty}>"},
                KillTimeout=10**8,
                Services=[{"Name": "web", "Provider": "nomad", "Tags": ["${VALUE}"]}])
    spec["Config"]["args"] = ["-c", "echo up; sleep 600; :", "${secret.s.a.b-c}", "${VALUE}"]
    alloc = run(stack, job(group(spec)))
    await_output(agent, alloc, "up\n")
    shell = wait_until(lambda: [pid for pid in pids_of(alloc)
                                if "-c" in proc_words(pid, "cmdline")])
    assert proc_words(shell[0], "cmdline")[3:5] == [AWKWARD, f"<{AWKWARD}>"]
    environment = proc_words(shell[0], "environ")
    assert f"VALUE=<{AWKWARD}>" in environment and "unused" not in str(environment)

    wait_until(lambda: stack.get("/v1/service/web").json())
    assert files_with("planted+", agent.directory.parent, stack.directory) == []
    assert "planted+" not in str(fetch(stack, alloc)) + stack.log() + dump(stack)


def test_a_failed_start_does_not_quote_a_secret(stack, agent):
    put_variable(stack, "nomad/jobs", a="/(planted)")
    for name, config in [("command", {"command": "${secret.s.a}"}),
                         ("directory", {"command": "/bin/true", "work_dir": "/${secret.s.a}"})]:
        spec = task(Secrets=[secret(path="nomad/jobs")], Config=config)
        alloc = run(stack, batch(spec, name=name), "failed")
        assert "Driver Failure" in events(alloc) and "planted" not in str(alloc) + agent.log()
    assert files_with("planted", agent.directory) == []


def test_a_missing_secret_is_named_and_waited_for(stack, agent):
    alloc = await_waiting(stack, job(group(reader())))
    assert event(alloc, WAITING)["DisplayMessage"] == (
        'secret "s": the variable nomad/jobs/web in namespace default does not exist')
    assert alloc["ClientStatus"] == "pending"
    put_variable(stack, "nomad/jobs/web", a="late")
    await_output(agent, alloc, "late\n")
    assert events(await_status(stack, alloc, "running")).count(WAITING) == 1


def test_a_forbidden_secret_says_so_until_a_policy_allows_it(stack, agent):
    put_namespace(stack, "other")
    put_variable(stack, "db", "other", a="far")
    alloc = await_waiting(stack, job(group(reader(secret(path="db", namespace="other")))))
    assert "db in namespace other is forbidden" in event(alloc, WAITING)["DisplayMessage"]
    put_policy(stack, "db",
               'namespace "other" { variables { path "db" { capabilities = ["read"] } } }',
               JobACL={"Namespace": "default", "JobID": "web"})
    await_output(agent, alloc, "far\n")


def test_a_stop_cancels_the_wait(stack, agent):
    alloc = await_waiting(stack, job(group(reader())))
    stop_job(stack)
    assert "Started" not in events(await_status(stack, alloc, "complete"))


def test_after_a_stop_a_poststop_task_waits_only_for_its_kill_timeout(stack, agent):
    after = reader(name="after", Lifecycle={"Hook": "poststop"}, KillTimeout=10**8)
    alloc = run(stack, job(group(task(), after)))
    stop_job(stack)
    failure = event(await_status(stack, alloc, "failed"), "Setup Failure", "after")
    assert "nomad/jobs/web in namespace default does not exist" in failure["DisplayMessage"]


def test_a_poststop_task_does_not_wait_for_secrets_once_its_allocation_is_lost(stack, agent):
    after = reader(name="after", Lifecycle={"Hook": "poststop"})
    alloc = run(stack, job(group(task(), after)))
    agent.stop()
    amend_allocs(stack, ClientStatus="lost", DesiredStatus="stop")
    agent.start()
    wait_until(lambda: files_with("its identities are void", agent.directory / "state"))
    assert agent.output(alloc, "after") == ""


def test_a_wait_that_the_agents_stop_cut_short_is_taken_up_again(stack, agent):
    alloc = await_waiting(stack, job(group(reader())))
    assert agent.stop() == 0
    put_variable(stack, "nomad/jobs/web", a="real")
    agent.start()
    assert await_output(agent, alloc, "\n") == "real\n"


def test_secrets_are_read_once_by_each_agent_process(stack, agent):
    put_variable(stack, "nomad/jobs/web", a="one")
    alloc = run(stack, job(group(reader(RestartPolicy={"Delay": 10**7}))))
    await_output(agent, alloc, "one\n")
    put_variable(stack, "nomad/jobs/web", a="two")
    os.kill(*pids_of(alloc), signal.SIGKILL)
    await_output(agent, alloc, "one\none\n")
    agent.stop(signal.SIGKILL)
    os.kill(*pids_of(alloc), signal.SIGKILL)
    agent.start()
    await_output(agent, alloc, "one\none\ntwo\n")


def test_a_value_with_nul_fails_the_task(stack, agent):
    put_variable(stack, "nomad/jobs/web", a="x\0y")
    alloc = run(stack, batch(reader()), "failed")
    assert "NUL" in event(alloc, "Setup Failure")["DisplayMessage"]


@pytest.mark.parametrize("nomad", ["1.11.3"], indirect=True)
def test_the_sample_shop_gets_its_identities(stack, agent, nomad):
    put_namespace(stack, "prod")
    printed(nomad("job", "run", "-detach", SAMPLES / "jobs/shop.nomad.hcl"))
    alloc = await_allocs(stack, "running", "running", name="shop", namespace="prod")[0]
    await_event(stack, alloc, "Started", "server")
    for file, name, audience in [("nomad_token", "default", "nomadproject.io"),
                                 ("nomad_billing.jwt", "billing", "audit.example"),
                                 ("nomad_forever.jwt", "forever", "legacy.example")]:
        claims = verify(stack, agent.path(alloc, "server/secrets", file).read_text(), audience)
        assert claims["sub"] == f"global:prod:shop:web:server:{name}"


@pytest.mark.parametrize("nomad", ["1.11.3"], indirect=True)
def test_the_sample_worker_names_each_reference_that_does_not_exist(stack, agent, nomad):
    put_namespace(stack, "dev")
    put_variable(stack, "nomad/jobs/worker", "dev", user="planted", name="n", odd=AWKWARD)
    printed(nomad("job", "run", "-detach", SAMPLES / "jobs/worker.nomad.hcl"))
    allocs = {each["TaskGroup"]: each
              for each in await_allocs(stack, "failed", "running", name="worker", namespace="dev")}
    said = event(allocs["queue"], "Setup Failure", "consume")["DisplayMessage"]
    assert sorted(said.split("; ")) == ["${secret.db.absent}: that secret has no such key",
                                        "${secret.other.user}: the task has no such secret block"]
    assert "planted" not in json.dumps(allocs)

"""Identities as tasks get them: by variable and by file, renewed, and across restarts."""
import os
import pwd
import signal

import pytest

from identities import dump, identity, put_variable, secret, verify
from job_runs import (await_event, await_output, await_status, events, fetch, messages, pids_of,
                      run, set_flag, stop_job, until_flag)
from job_specs import batch, group, job, task
from polling import wait_until
from replies import ok


def token_file(agent, alloc, name="api", task="t"):
    return agent.path(alloc, task, "secrets", f"nomad_{name}.jwt")


def await_renewal(path):
    old = path.read_text()
    wait_until(lambda: path.read_text() != old, what="a new token")
    return path.read_text()


def test_a_task_gets_tokens_only_where_it_asks_and_they_show_nowhere_else(stack, agent):
    alloc = run(stack, job(group(task(
        "env | grep ^NOMAD_TOKEN; echo end; exec sleep 600", Identity={"Env": True, "File": True},
        Identities=[identity("api", File=True), identity("var", Env=True), identity("none"),
                    identity("placed", File=True, Filepath="local/deep/token")]))))
    env = dict(line.split("=") for line in await_output(agent, alloc, "end\n").split()[:-1])
    files = {path.name: path for path in agent.path(alloc, "t/secrets").iterdir()}
    assert (set(env), set(files)) == ({"NOMAD_TOKEN", "NOMAD_TOKEN_var"},
                                      {"nomad_token", "nomad_api.jwt"})
    assert files["nomad_token"].read_text() == env["NOMAD_TOKEN"]
    ok(stack.get("/v1/services", token=env["NOMAD_TOKEN"]))
    tokens = {"var": env["NOMAD_TOKEN_var"], "api": files["nomad_api.jwt"].read_text(),
              "placed": agent.path(alloc, "t/local/deep/token").read_text()}
    shown = str(fetch(stack, alloc)) + agent.log() + stack.log() + dump(stack)
    for name, token in tokens.items():
        assert verify(stack, token)["sub"] == f"global:default:web:g:t:{name}"
        assert token.split(".")[2] not in shown


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a task as another user")
def test_a_token_file_is_replaced_whole_and_belongs_to_the_tasks_user(stack, agent):
    alloc = run(stack, job(group(task(User="nobody", Identities=[identity("api", 2, File=True)]))))
    path = token_file(agent, alloc)
    with path.open() as held:
        first, old = os.fstat(held.fileno()), held.read()
        await_renewal(path)
        held.seek(0)
        assert held.read() == old
    for status in (first, path.stat()):
        assert (status.st_uid, status.st_mode & 0o777) == (pwd.getpwnam("nobody").pw_uid, 0o600)


def test_renewal_follows_each_change_mode(stack, agent):
    def renewing(name, script="exec sleep 600", ttl=3, **members):
        return task(script, name, Identities=[identity("api", ttl, File=True, Env=True, **members)])
    alloc = run(stack, job(group(
        renewing("noop", ChangeMode="noop"), renewing("slow", ttl=3600, ChangeMode="restart"),
        renewing("signal", "trap 'echo told' WINCH; while :; do sleep 1 & wait; done",
                 ChangeMode="signal", ChangeSignal="SIGWINCH"),
        renewing("restart", "echo $NOMAD_TOKEN_api; exec sleep 600", ChangeMode="restart"))))
    await_output(agent, alloc, "told\n", "signal")
    wait_until(lambda: len(set(agent.output(alloc, "restart").split())) > 1)
    assert verify(stack, await_renewal(token_file(agent, alloc, task="noop")), verify_exp=False)

    await_event(stack, alloc, "Signaling", "signal")
    now = await_event(stack, alloc, "Restart Signaled", "restart")
    assert "Identity[api]: new Identity token acquired" in str(messages(now, "signal"))
    assert "Identity[api]: new token acquired" in messages(now, "restart")
    assert events(now, "noop") == events(now, "slow") == ["Received", "Task Setup", "Started"]


@pytest.mark.parametrize("end", ["stop", "failure"])
def test_a_poststop_task_has_secrets_and_renewed_tokens(stack, agent, end):
    put_variable(stack, "nomad/jobs/web", a="value")
    alloc = run(stack, batch(task(f"{until_flag()}; exit 1"), task(
        f"echo ${{secret.s.a}}; {until_flag('last')}", "after", Lifecycle={"Hook": "poststop"},
        Secrets=[secret()], Identities=[identity("api", 2, File=True)])))
    stop_job(stack) if end == "stop" else set_flag(agent, alloc)
    await_output(agent, alloc, "value\n", "after")
    await_renewal(token_file(agent, alloc, task="after"))
    set_flag(agent, alloc, "last")
    await_status(stack, alloc, "complete" if end == "stop" else "failed")


def test_a_restarted_agent_reuses_tokens_while_the_server_is_down(fresh_stack, new_agent):
    stack = fresh_stack
    agent = new_agent(stack=stack).start()
    printing = task("echo $NOMAD_TOKEN_api; exec sleep 600", RestartPolicy={"Delay": 10**7},
                    Identities=[identity("api", Env=True, ChangeMode="restart")])
    renewing = task(name="u", Identities=[identity("api", 2, File=True)])
    alloc = run(stack, job(group(printing)))
    other = run(stack, job(group(renewing), name="other"))
    first = await_output(agent, alloc, "\n")

    stack.close()
    agent.stop(signal.SIGKILL)
    os.kill(*pids_of(alloc), signal.SIGKILL)
    agent.launch()
    await_output(agent, alloc, first * 2)

    stack.start()
    await_renewal(token_file(agent, other, task="u"))
    assert "Restart Signaled" not in events(await_event(stack, alloc, "Started", count=2))

"""What a task's files are kept from: the tasks of other users, and the time after its end."""
import os
import signal
import subprocess
from pathlib import Path

import pytest

import agent_process
import processes
from identities import identity
from job_runs import (await_alloc, await_allocs, await_output, await_status, messages, register,
                      run, set_flag, stop_job, until_flag)
from job_specs import batch, group, job, task
from node_disks import needs_mounts, needs_root, own_disk
from polling import wait_until
from replies import ok
from stack import BINARY

WRITER = """echo own > local/f; echo shared > $NOMAD_ALLOC_DIR/data/$NOMAD_TASK_NAME; echo up
            exec sleep 600"""
PLACES = ["", "alloc/data", "alloc/data/t", "alloc/logs/t.stdout.0", "t", "t/local/f"]


def readable(stack, agent, user, paths, name="reader"):
    """Those of the paths that a task of that user can read."""
    script = f"for path in {' '.join(map(str, paths))}; do test -r $path && echo $path; done; true"
    return agent.output(run(stack, batch(task(script, User=user), name=name), "complete")).split()


def writer(stack, agent, user, name="web"):
    alloc = run(stack, job(group(task(WRITER, User=user)), name=name))
    await_output(agent, alloc, "up")
    return alloc


def places(agent, alloc):
    return [str(agent.path(alloc, place)) for place in PLACES]


@needs_root
def test_a_task_reads_nothing_of_an_allocation_of_another_user_or_of_root(stack, agent):
    theirs, roots = writer(stack, agent, "daemon"), writer(stack, agent, "", "root")
    paths = [*places(agent, theirs), *places(agent, roots), agent.directory / "alloc"]
    assert readable(stack, agent, "nobody", paths) == []
    assert readable(stack, agent, "daemon", paths, "same") == places(agent, theirs)

    config = {"command": "/bin/cat", "args": ["t.stdout.0"],
              "work_dir": str(agent.path(theirs, "alloc/logs"))}
    inside = run(stack, batch(task(User="nobody", Config=config), name="inside"), "failed")
    assert "in its directory: Permission denied" in messages(inside)[2]
    inside = run(stack, batch(task(User="daemon", Config=config), name="let-in"), "complete")
    assert agent.output(inside) == "up\n"


@needs_root
def test_the_users_of_one_group_share_alloc_and_no_more(stack, agent):
    script = """cd $NOMAD_ALLOC_DIR; until grep -q up logs/t.stdout.0; do sleep 0.02; done
                cat data/t; test -r ../t/local/f || echo closed; exec sleep 600"""
    alloc = run(stack, job(group(task(WRITER, User="daemon"), task(script, "u", User="nobody"))))
    await_output(agent, alloc, "shared\nclosed\n", "u")
    assert readable(stack, agent, "bin", places(agent, alloc)) == []


@needs_mounts
def test_a_file_system_without_acls_keeps_users_apart_too(stack, new_agent):
    with own_disk(new_agent(), "ramfs", "rw") as agent:
        alloc = writer(stack, agent, "daemon")
        assert readable(stack, agent, "nobody", places(agent, alloc)) == []


@needs_root
def test_an_agent_closes_the_directories_that_it_finds_open(stack, agent):
    alloc = writer(stack, agent, "daemon")
    agent.stop()
    os.removexattr(agent.path(alloc), "system.posix_acl_access")
    for path in agent.path(alloc), agent.path(alloc, "t"), agent.directory / "state":
        path.chmod(0o755)
    agent.start()
    paths = [*places(agent, alloc), agent.directory / "state"]
    assert readable(stack, agent, "nobody", paths) == []
    assert readable(stack, agent, "daemon", places(agent, alloc), "same") == places(agent, alloc)


@needs_root
def test_data_that_moves_to_another_user_is_closed_to_the_one_before(stack, agent):
    def sticky(script, user):
        return job(group(task(script, User=user), EphemeralDisk={"Sticky": True}))
    await_output(agent, run(stack, sticky(WRITER, "daemon")), "up")
    register(stack, sticky("touch local/new && cat local/f; exec sleep 600", "nobody"))
    moved = await_allocs(stack, "complete", "running")[-1]
    await_output(agent, moved, "own")
    assert readable(stack, agent, "daemon", places(agent, moved)) == []


def keeper(script, name="t", **members):
    """A task with identity files, and with secrets of its own making."""
    return task(f"mkdir -p secrets/a/b; echo x > secrets/a/b/c; chmod 0 secrets/a; {script}", name,
                Identity={"File": True},
                Identities=[identity("near", 3600, File=True),
                            identity("far", 3600, File=True, Filepath="local/deep/token")],
                **members)


def secrets_of(agent, alloc):
    far = agent.path(alloc, "t/local/deep/token")
    return sorted(os.listdir(agent.path(alloc, "t/secrets"))) + [far.name] * far.exists()


ALL = ["a", "nomad_near.jwt", "nomad_token", "token"]


@pytest.mark.parametrize("end", ["exit", "stop", "exit unseen", "end-tasks"])
def test_secrets_are_wiped_however_the_task_ends(stack, agent, end):
    alloc = run(stack, batch(keeper(f"echo up; {until_flag()}")))
    await_output(agent, alloc, "up")
    assert secrets_of(agent, alloc) == ALL
    [supervisor] = processes.children(agent.process.pid)
    if end == "exit unseen":
        agent.stop(signal.SIGKILL)
    {"stop": lambda: stop_job(stack), "end-tasks": agent.close}.get(
        end, lambda: set_flag(agent, alloc))()
    wait_until(lambda: not processes.process(supervisor.pid))
    if end == "exit unseen":
        assert secrets_of(agent, alloc) == ["a"]
        agent.start()
    if end != "end-tasks":
        await_status(stack, alloc, "complete")

    assert secrets_of(agent, alloc) == []
    assert not agent.path(alloc, "t/secrets").is_mount()


@needs_mounts
def test_secrets_are_in_memory_and_come_back_whenever_the_task_does(stack, agent):
    script = f"stat -f -c %T secrets; cat secrets/nomad_token >/dev/null && echo up; {until_flag()}"
    alloc = run(stack, batch(keeper(script, User="nobody"), task(name="u")))
    await_output(agent, alloc, "tmpfs\nup\n")

    # As after a reboot.
    supervisors = processes.children(agent.process.pid)
    agent.stop(signal.SIGKILL)
    for each in supervisors:
        os.kill(each.pid, signal.SIGKILL)
    subprocess.run(["umount", "--lazy", agent.path(alloc, "t/secrets")], check=True)
    await_output(agent.start(), alloc, "tmpfs\nup\n" * 2)

    set_flag(agent, alloc)
    await_alloc(stack, alloc, lambda now: now["TaskStates"]["t"]["State"] == "dead")
    assert secrets_of(agent, alloc) == []
    agent.path(alloc, "alloc/go").unlink()
    ok(stack.put(f"/v1/client/allocation/{alloc['ID']}/restart", {"AllTasks": True}))
    await_output(agent, alloc, "tmpfs\nup\n" * 3)

    stop_job(stack, "?purge=true")
    wait_until(lambda: not agent.path(alloc).exists())
    assert str(agent.directory) not in Path("/proc/mounts").read_text()


@needs_mounts
def test_a_root_that_may_not_mount_runs_tasks_and_wipes_through_no_link(
        stack, new_agent, tmp_path, monkeypatch):
    wrapper = tmp_path / "allocd"
    wrapper.write_text(f'#!/bin/sh\nexec setpriv --bounding-set -sys_admin {BINARY} "$@"')
    wrapper.chmod(0o755)
    monkeypatch.setattr(agent_process, "BINARY", wrapper)
    agent = new_agent().start()
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "token").touch()

    links = f"ln -s {outside} secrets/link; rm -r local/deep; ln -s {outside} local/deep"
    swap = f"rm -rf secrets; ln -s {outside} secrets"
    spec = batch(keeper(f"set -e; {links}"), keeper(f"set -e; {swap}", "u"))
    alloc = run(stack, spec, "complete")
    assert os.listdir(agent.path(alloc, "t/secrets")) == []
    assert os.listdir(outside) == ["token"]
    assert agent.log().count("no tmpfs can be mounted") == 1

"""Snapshots, and the data that a replacement starts with."""
import io
import os
import shutil
import tarfile

import pytest

from job_runs import await_allocs, events, fetch, register, run
from job_specs import group, job, task
from polling import wait_until
from replies import ok
from streams import migrate_token, of_alloc

LONG_NAME = "é" * 100
FAREWELL = ("trap 'sleep 0.3; echo last > ../alloc/data/words; exit' INT TERM; "
            "cat ../alloc/data/words; echo up; sleep 600 & wait")


def job_on(agent, **disk):
    return job(group(task(FAREWELL), EphemeralDisk={"SizeMB": 200, **disk}), Constraints=[
        {"LTarget": "${node.unique.id}", "Operand": "=", "RTarget": agent.id}])


def start_with_data(stack, agent, **disk):
    alloc = run(stack, job_on(agent, **disk))
    wait_until(lambda: agent.output(alloc))
    local = agent.path(alloc, "t/local")
    (local / "deep/er").mkdir(parents=True)
    (local / "deep/er" / LONG_NAME).write_bytes(bytes(range(256)) * 2000)
    (local / "deep/er" / LONG_NAME).chmod(0o741)
    (local / "empty").touch()
    (local / "key").symlink_to("../secrets/key")
    (local / "out").symlink_to(agent.directory / "state")
    os.mkfifo(local / "fifo")
    agent.path(alloc, "t/secrets/key").write_text("planted")
    return alloc


def await_replacement(stack, agent):
    allocs = await_allocs(stack, "complete", "running")
    [alloc] = [each for each in allocs if each["ClientStatus"] == "running"]
    wait_until(lambda: "up" in agent.output(alloc))
    return alloc


def test_a_snapshot_holds_the_data_and_follows_no_link(stack, agent):
    alloc = start_with_data(stack, agent)
    reply = ok(stack.get(of_alloc(alloc, "snapshot"), token=migrate_token(agent, alloc)))
    assert reply.headers["Content-Type"] == "application/octet-stream"
    assert b"planted" not in reply.body and b"SecretID" not in reply.body
    with tarfile.open(fileobj=io.BytesIO(reply.body)) as archive:
        file = f"t/local/deep/er/{LONG_NAME}"
        assert archive.getnames() == ["alloc/data", "t/local", "t/local/deep", "t/local/deep/er",
                                      file, "t/local/empty", "t/local/key", "t/local/out"]
        assert archive.extractfile(file).read() == bytes(range(256)) * 2000
        assert archive.getmember(file).mode == 0o741
        assert archive.getmember("t/local/key").linkname == "../secrets/key"


def test_a_snapshot_takes_only_its_own_migrate_token(stack, agent):
    alloc, other = run(stack, job()), run(stack, job(name="other"))
    for token in None, stack.token, agent.identity["SecretID"], migrate_token(agent, other):
        assert stack.get(of_alloc(alloc, "snapshot"), token=token).status == 403


def test_a_replacement_on_another_agent_starts_with_the_old_data(stack, new_agent):
    old, new = new_agent().start(), new_agent().start()
    previous = start_with_data(stack, old, Migrate=True)
    owner = 1234 if os.geteuid() == 0 else os.geteuid()
    for name in "empty", "key", "deep":
        os.lchown(old.path(previous, "t/local", name), owner, -1)
    register(stack, job_on(new, Migrate=True))
    alloc = await_replacement(stack, new)

    assert new.output(alloc) == "last\nup\n"
    local = new.path(alloc, "t/local")
    assert sorted(os.listdir(local)) == ["deep", "empty", "key", "out"]
    assert (local / "deep/er" / LONG_NAME).read_bytes() == bytes(range(256)) * 2000
    assert (local / "deep/er" / LONG_NAME).stat().st_mode & 0o777 == 0o741
    assert os.readlink(local / "key") == "../secrets/key" and not (local / "key").exists()
    assert [(local / name).lstat().st_uid for name in ("empty", "key", "deep")] == [owner] * 3


@pytest.mark.parametrize("disk, output", [({"Sticky": True}, "last\nup\n"),
                                          ({"Migrate": True}, "last\nup\n"), ({}, "up\n")])
def test_a_replacement_on_the_same_agent_gets_the_data_if_it_asks(stack, agent, disk, output):
    previous = start_with_data(stack, agent, **disk)
    ok(stack.put(f"/v1/allocation/{previous['ID']}/stop"))
    assert agent.output(await_replacement(stack, agent)) == output


def test_a_replacement_says_so_when_the_data_is_gone(stack, new_agent):
    old, new = new_agent().start(), new_agent().start()
    previous = start_with_data(stack, old, Migrate=True)
    assert new.stop() == 0
    register(stack, job_on(new, Migrate=True))
    await_allocs(stack, "complete", "pending")
    shutil.rmtree(old.path(previous))
    alloc = await_replacement(stack, new.start())
    assert new.output(alloc) == "up\n"
    assert "Migration Failed" in events(fetch(stack, alloc))

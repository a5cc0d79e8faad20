"""What a task finds when it starts: its directory, environment, account and logs."""
import base64
import os
import pwd
import stat

import pytest

from job_runs import (STARTED, await_allocs, await_output, await_status, events, messages, pids_of,
                      register, run, set_flag, stop_job, until_flag)
from job_specs import batch, group, job, task
from polling import wait_until
from replies import ok

MEGABYTE = 1 << 20
SMALL_LOGS = {"MaxFiles": 3, "MaxFileSizeMB": 1}


def program(command, *args, **members):
    return task(Config={"command": command, "args": list(args)}, **members)


def variables(text):
    return dict(line.split("=", 1) for line in text.splitlines())


def test_a_task_runs_in_nomads_directory_layout(stack, agent):
    alloc = run(stack, batch(task("pwd; echo oops >&2")), "complete")

    root = agent.path(alloc)
    assert sorted(str(path.relative_to(root)) for path in root.rglob("*")) == [
        "alloc", "alloc/data", "alloc/logs", "alloc/logs/t.stderr.0", "alloc/logs/t.stdout.0",
        "alloc/tmp", "t", "t/local", "t/secrets", "t/tmp"]
    assert stat.S_IMODE((root / "t/secrets").stat().st_mode) == 0o700
    assert agent.output(alloc) == f"{root / 't'}\n"
    assert agent.output(alloc, stream="stderr") == "oops\n"


def test_a_task_gets_nomads_variables(stack, agent):
    network = {"ReservedPorts": [{"Label": "my-http", "Value": 18080}]}
    spec = batch(program("env", Meta={"tier": "task"}), Networks=[network], Meta={"tier": "group"})
    alloc = run(stack, {**spec, "Meta": {"team": "a"}}, "complete")

    found = variables(agent.output(alloc))
    assert {name[6:]: value for name, value in found.items() if name.startswith("NOMAD_")} == {
        "ALLOC_ID": alloc["ID"], "SHORT_ALLOC_ID": alloc["ID"][:8], "ALLOC_NAME": "web.g[0]",
        "ALLOC_INDEX": "0", "GROUP_NAME": "g", "TASK_NAME": "t", "JOB_ID": "web", "JOB_NAME": "web",
        "NAMESPACE": "default", "REGION": "global", "DC": "dc1",
        "CPU_LIMIT": "1", "MEMORY_LIMIT": "10",
        "ALLOC_DIR": str(agent.path(alloc, "alloc")),
        "TASK_DIR": str(agent.path(alloc, "t/local")),
        "SECRETS_DIR": str(agent.path(alloc, "t/secrets")),
        "ADDR_my_http": "127.0.0.1:18080", "HOST_ADDR_my-http": "127.0.0.1:18080",
        "IP_my_http": "127.0.0.1", "HOST_IP_my-http": "127.0.0.1",
        "PORT_my_http": "18080", "HOST_PORT_my_http": "18080", "ALLOC_PORT_my-http": "18080",
        "META_team": "a", "META_TEAM": "a", "META_tier": "task", "META_TIER": "task"}


def test_env_and_config_are_interpolated(stack, new_agent):
    agent = new_agent("--meta", "rack=r1,tool=echo").start()
    spec = program("${meta.tool}", "${PLACE}", "${NOMAD_TASK_NAME}", "${node.unique.id}", "${nope}",
                   Env={"PLACE": "${meta.rack}/${attr.kernel.name}/${NOMAD_ALLOC_INDEX}"})
    alloc = run(stack, batch(spec), "complete")
    assert agent.output(alloc) == f"r1/linux/0 t {agent.id} ${{nope}}\n"


def test_env_extends_what_is_inherited_and_config_has_escapes(stack, new_agent):
    agent = new_agent().start(env={"PATH": "/usr/bin:/bin", "CLOUD_KEY": "hush"})
    spec = program("echo", "${PATH}", "${CACHE}", "$${PATH}", "%%{a}",
                   Env={"PATH": "/opt:${PATH}", "CACHE": "${HOME}/${CLOUD_KEY}"})
    alloc = run(stack, batch(spec), "complete")
    home = pwd.getpwuid(os.geteuid()).pw_dir
    assert agent.output(alloc) == f"/opt:/usr/bin:/bin {home}/${{CLOUD_KEY}} ${{PATH}} %{{a}}\n"


def test_a_task_inherits_no_secret_of_the_agent(stack, new_agent):
    agent = new_agent().start(env={"CLOUD_KEY": "hush", "TZ": "UTC"})
    script = r'tr "\0" "\n" < /proc/$$/environ; cat /proc/$PPID/environ /proc/$PPID/fd/3 >&2'
    alloc = run(stack, batch(task(script)), "complete")

    found = variables(agent.output(alloc))
    assert {name for name in found if not name.startswith("NOMAD_")} - {"LANG", "LC_ALL"} == {
        "HOME", "LOGNAME", "PATH", "TZ", "USER"}
    for secret in "hush", stack.token, agent.identity["SecretID"]:
        assert secret not in agent.output(alloc) + agent.output(alloc, stream="stderr")


def test_a_task_inherits_no_descriptor_and_no_signal_setting(stack, agent):
    alloc = run(stack, job(group(program("sleep", "600"))))
    [pid] = pids_of(alloc)

    # The loader has files open for a moment.
    wait_until(lambda: sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"])
    assert os.readlink(f"/proc/{pid}/fd/0") == "/dev/null"
    with open(f"/proc/{pid}/status") as lines:
        masks = [int(line.split()[1], 16) for line in lines if line[:6] in ("SigBlk", "SigIgn")]
    assert [mask & 0x7fffffff for mask in masks] == [0, 0]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a task as another user")
def test_a_task_runs_as_its_user_and_cannot_read_the_agents_state(stack, agent):
    script = f"""set -e; id -u; id -G; echo $USER > /dev/stderr
        touch mine $NOMAD_TASK_DIR/a $NOMAD_SECRETS_DIR/a tmp/a $NOMAD_ALLOC_DIR/data/a
        test ! -r {agent.directory}/state/node.json; test ! -r /proc/$PPID/fd/3
        test ! -w $NOMAD_ALLOC_DIR/logs"""
    alloc = run(stack, batch(task(script, User="nobody")), "complete")

    nobody = pwd.getpwnam("nobody")
    assert agent.output(alloc) == f"{nobody.pw_uid}\n{nobody.pw_gid}\n"
    assert agent.output(alloc, stream="stderr") == "nobody\n"


@pytest.mark.parametrize("spec, kind, phrase", [
    (task(User="no-such-user"), "Setup Failure", 'no user "no-such-user"'),
    (program("echo", "${NOMAD_PORT_htpp}"), "Setup Failure", "${NOMAD_PORT_htpp}: the task has no"),
    (program("/no/such"), "Driver Failure", '"/no/such" could not be found'),
    (program("/etc/passwd"), "Driver Failure", '"/etc/passwd" could not be started'),
])
def test_a_task_that_cannot_start_fails_at_once_and_says_why(stack, agent, spec, kind, phrase):
    alloc = run(stack, batch(spec, RestartPolicy={"Attempts": 3}), "failed")
    assert events(alloc) == ["Received", "Task Setup", kind, "Not Restarting"]
    assert phrase in messages(alloc)[2]
    assert messages(alloc)[3] == "Error was unrecoverable"


def test_a_dispatched_task_gets_its_payload_and_meta(stack, agent):
    spec = batch(task("echo $NOMAD_META_who $NOMAD_JOB_PARENT_ID ${NOMAD_META_extra-unset}.",
                      DispatchPayload={"File": "in/put.bin"}))
    register(stack, {**spec, "ParameterizedJob": {"MetaRequired": ["who"],
                                                  "MetaOptional": ["extra"]}})
    payload = bytes(range(256))
    child = ok(stack.put("/v1/job/web/dispatch", {
        "Payload": base64.b64encode(payload).decode(), "Meta": {"who": "me"}})).json()

    [alloc] = await_allocs(stack, "complete", name=child["DispatchedJobID"])
    assert agent.path(alloc, "t/local/in/put.bin").read_bytes() == payload
    assert agent.output(alloc) == "me web .\n"


def test_a_dispatch_without_its_optional_payload_gives_an_empty_file(stack, agent):
    spec = batch(task("wc -c local/in", DispatchPayload={"File": "in"}))
    register(stack, {**spec, "ParameterizedJob": {"Payload": "optional"}})
    child = ok(stack.put("/v1/job/web/dispatch", {})).json()
    [alloc] = await_allocs(stack, "complete", name=child["DispatchedJobID"])
    assert agent.output(alloc) == "0 local/in\n"


def stdout_files(agent, alloc):
    paths = agent.path(alloc, "alloc/logs").glob("t.stdout.*")
    return {int(path.suffix[1:]): path.read_bytes() for path in sorted(paths) if path.is_file()}


def numbers(last):
    return "".join(f"{number}\n" for number in range(1, last + 1)).encode()


def test_logs_rotate_and_only_the_newest_files_stay(stack, agent):
    alloc = run(stack, batch(task("seq 700000", LogConfig=SMALL_LOGS)), "complete")

    files = stdout_files(agent, alloc)
    assert list(files) == [2, 3, 4]
    assert all(MEGABYTE - 8 < len(files[number]) <= MEGABYTE for number in (2, 3))
    assert numbers(700000).endswith(b"".join(files.values()))


@pytest.mark.parametrize("plant", [
    os.symlink, os.link, lambda _, path: os.mkfifo(path), lambda _, path: os.mkdir(path),
], ids=["symlink", "hard link", "FIFO", "directory"])
def test_rotation_loses_nothing_to_what_lies_at_the_next_name(stack, agent, plant):
    outside = agent.directory / "outside"
    outside.write_text("untouched")
    alloc = run(stack, batch(task(f"{until_flag()}; seq 250000", LogConfig=SMALL_LOGS)))
    plant(outside, agent.path(alloc, "alloc/logs/t.stdout.1"))
    set_flag(agent, alloc)

    await_status(stack, alloc, "complete")
    assert outside.read_text() == "untouched"
    kept = b"".join(stdout_files(agent, alloc).values())
    assert (len(kept), kept == numbers(250000)) == (len(numbers(250000)), True)


def test_disabled_logs_are_dropped_without_blocking_the_task(stack, agent):
    alloc = run(stack, batch(task("seq 100000", LogConfig={"Disabled": True})), "complete")
    assert list(agent.path(alloc, "alloc/logs").iterdir()) == []


TREE = "sleep 600 & setsid sleep 600 & (setsid sleep 600 &); echo up"


def test_a_stop_ends_the_whole_process_tree(stack, agent):
    alloc = run(stack, job(group(task(f"{TREE}; exec sleep 600"))))
    await_output(agent, alloc, "up")
    wait_until(lambda: len(pids_of(alloc)) == 4)

    stop_job(stack)
    await_status(stack, alloc, "complete")
    assert pids_of(alloc) == []


def test_a_task_that_exits_leaves_no_process_behind(stack, agent):
    alloc = run(stack, batch(task(TREE)), "complete")
    assert events(alloc) == [*STARTED, "Terminated"]
    assert pids_of(alloc) == []


def test_a_purge_ends_the_task_and_removes_its_files_but_not_what_they_link_to(stack, agent):
    outside = agent.directory / "outside"
    outside.mkdir()
    (outside / "file").touch()
    alloc = run(stack, job(group(task(f"ln -s {outside} local/out; echo up; exec sleep 600"))))
    await_output(agent, alloc, "up")

    stop_job(stack, "?purge=true")
    wait_until(lambda: pids_of(alloc) == [])
    wait_until(lambda: ok(stack.put("/v1/system/gc")) and not agent.path(alloc).exists())
    wait_until(lambda: not (agent.directory / "state" / alloc["ID"]).exists())
    assert (outside / "file").exists()

"""Commands in a task, over a WebSocket."""
import contextlib
import fcntl
import hashlib
import os
import pty
import select
import struct
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor

import pytest

import nomad_cli
import processes
from acl_records import client, may
from exec_session import CLOSE, PING, PONG, TEXT, Exec, encode_frame, input_frame
from job_runs import await_allocs, run, set_flag, until_flag
from job_specs import group, job, task
from polling import wait_until
from replies import ok
from streams import of_alloc

MAY_EXEC = may("default", "alloc-exec", "alloc-node-exec")
UNKNOWN = "11111111-2222-3333-4444-555555555555"
DENIED = 1011, "Permission denied"
FAR_MORE_THAN_BUFFERS = 128 << 20


@pytest.fixture
def alloc(stack, agent):
    return run(stack, job(group(task(Env={"COLOUR": "teal"}))))


def start_sleeper(stack, alloc, **options):
    """Gives the session, and the pid of a grandchild that ignores SIGHUP."""
    session = Exec(stack, alloc, "trap '' HUP; sleep 600 & echo $!; wait", **options)
    return session, int(session.expect(b"\n"))


def send_until_held(session, frame):
    """Gives the count of whole frames that went out, and the rest of the next."""
    for count in range(FAR_MORE_THAN_BUFFERS // len(frame)):
        rest = frame
        while rest:
            if not select.select([], [session.socket], [], 0.5)[1]:
                return count, rest
            rest = rest[session.socket.send(rest):]
    raise AssertionError("the writer was never held back")


def test_a_command_runs_as_its_task_does_with_separate_streams(stack, agent, alloc):
    seen = Exec(stack, alloc, "pwd; echo $COLOUR >&2; exit 3").finish()
    assert (seen.stdout.decode(), seen.stderr) == (f"{agent.path(alloc, 't')}\n", b"teal\n")
    assert (seen.last, seen.close) == ({"exited": True, "result": {"exit_code": 3}}, (1000, ""))
    assert Exec(stack, alloc, "true").finish().last == {"exited": True, "result": {}}
    assert Exec(stack, alloc, "kill -9 $$").finish().exit_code == 137


def test_input_arrives_whole_and_can_be_closed(stack, agent, alloc):
    session = Exec(stack, alloc, ["cat"])
    session.send({})
    session.write(bytes(range(256)))
    session.send({"stdin": {"close": True}})
    assert session.finish().stdout == bytes(range(256))

    session = Exec(stack, alloc, f"exec <&-; echo shut; {until_flag()}")
    session.expect(b"shut")
    session.write(b"nobody reads this")
    session.socket.sendall(encode_frame(PING, b""))  # frames are handled in order
    while session.step() != PONG:
        assert not session.seen.close
    set_flag(agent, alloc)
    assert session.finish().exit_code == 0


def test_a_terminal_echoes_resizes_and_has_one_output(stack, alloc):
    session = Exec(stack, alloc, "read line; stty size >&2; cat", tty="true")
    session.send({"tty_size": {"height": 40, "width": 120}})
    session.write(b"go\n")
    session.expect(b"120\r\n")
    session.write(b"no newline")
    session.send({"stdin": {"close": True}})
    seen = session.finish()
    assert (seen.stdout, seen.stderr) == (b"go\r\n40 120\r\n" + b"no newline" * 2, b"")


def test_every_byte_and_then_the_exit_code_arrive_500_times(stack, alloc):
    def attempt(number):
        size = number * 211
        seen = Exec(stack, alloc, f"printf %{size}s.; exit {number % 100}", tty=number % 2).finish()
        assert seen.stdout == b" " * size + b"."
        assert (seen.exit_code, seen.close) == (number % 100, (1000, ""))
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(attempt, range(500)))


def test_a_command_that_does_not_read_holds_the_writer_back(stack, agent, alloc):
    session = Exec(stack, alloc, "until [ -e go ]; do sleep 0.05; done; sha256sum")
    piece = os.urandom(48 << 10)
    count, rest = send_until_held(session, input_frame(piece))
    agent.path(alloc, "t/go").touch()
    session.socket.sendall(rest)
    session.send({"stdin": {"close": True}})
    assert session.finish().stdout[:64].decode() == hashlib.sha256(piece * (count + 1)).hexdigest()


def test_pings_keep_idle_stalled_and_unread_sessions_open(stack, agent, alloc):
    """One test, since each of them has to outlast nginx's 8 s."""
    idle = Exec(stack, alloc, ["cat"])
    stalled = Exec(stack, alloc, f"head -c {FAR_MORE_THAN_BUFFERS // 2} /dev/zero; touch written")
    unread = Exec(stack, alloc, "head -c 1000000 /dev/zero; exit 7")
    silent = Exec(stack, alloc, "true", ws_handshake="true")
    for _ in range(5):
        assert idle.step() == PING
        unread.send({})

    assert not agent.path(alloc, "t/written").exists()
    assert len(stalled.finish().stdout) == FAR_MORE_THAN_BUFFERS // 2
    seen = unread.finish()
    assert (len(seen.stdout), seen.exit_code) == (1000000, 7)
    assert silent.finish().close == (1008, "no handshake frame came within 5 s")
    with idle:
        idle.socket.sendall(encode_frame(PING, b"there?"))
        while (frame := idle.receive())[0] == PING:
            continue
        assert frame == (PONG, b"there?")


def test_a_client_that_pings_and_never_reads_is_dropped(stack, alloc):
    session, pid = start_sleeper(stack, alloc)
    pings = encode_frame(PING, b"x" * 125) * 1000
    with session, pytest.raises(ConnectionError):
        for _ in range(FAR_MORE_THAN_BUFFERS // len(pings)):
            session.socket.sendall(pings)
    wait_until(lambda: not processes.process(pid))


@pytest.mark.parametrize("ending", ["close frame", "hang-up", "token", "task", "agent"])
def test_the_whole_process_tree_ends_with(stack, agent, alloc, ending):
    token = client(stack, MAY_EXEC)
    session, pid = start_sleeper(stack, alloc, token=token.secret)
    if ending == "close frame":
        session.socket.sendall(encode_frame(CLOSE, struct.pack("!H", 1000)))
        assert session.finish().close[0] == 1000
    elif ending == "hang-up":
        with session:
            pass
    elif ending == "token":
        ok(stack.delete(f"/v1/acl/token/{token.accessor}"))
        assert session.finish().close == DENIED
    elif ending == "task":
        ok(stack.delete("/v1/job/web"))
        assert session.finish().close == (1008, 'task "t" is not running.')
    else:
        assert agent.stop() == 0
        assert session.finish().close == (1011, "the agent is stopping")
    wait_until(lambda: not processes.process(pid))


def test_the_first_frames_token_replaces_the_headers(stack, agent, alloc):
    def shake(frame, **options):
        session = Exec(stack, alloc, "echo >> ran", ws_handshake="true", **options)
        session.send(frame)
        return session.finish().close

    assert shake({"version": 1, "auth_token": ""}) == DENIED
    assert shake({"version": 1, "auth_token": client(stack).secret}) == DENIED
    assert shake({"version": 1, "auth_token": UNKNOWN}) == (1008, "rpc error: Permission denied")
    assert shake({"version": 2, "auth_token": stack.token}) == (
        1008, "unexpected handshake value: 2")
    assert not agent.path(alloc, "t/ran").exists()
    for header in None, UNKNOWN:
        frame = {"version": 1, "auth_token": client(stack, MAY_EXEC).secret}
        assert shake(frame, token=header) == (1000, "")


def test_a_refusal_is_a_close_frame_and_runs_nothing(stack, agent, alloc):
    for token, close in [(None, DENIED), (UNKNOWN, (1008, "rpc error: Permission denied")),
                         (client(stack, may("default", "alloc-exec")).secret, DENIED),
                         (client(stack, may("default", "alloc-node-exec")).secret, DENIED),
                         (client(stack, MAY_EXEC.replace("default", "other")).secret, DENIED)]:
        assert Exec(stack, alloc, "touch ran", token=token).finish().close == close
    assert not agent.path(alloc, "t/ran").exists()


def test_mistakes_get_nomads_close_codes(stack, alloc):
    assert Exec(stack, alloc, "true", task="").finish().close == (1008, "must provide task name")
    assert Exec(stack, alloc, []).finish().close == (1008, "command is not present")
    assert Exec(stack, alloc, "true", task="x").finish().close == (1011, "task not found")
    code, reason = Exec(stack, alloc, ["/absent"]).finish().close
    assert code == 1011 and "failed to start command" in reason

    for payload, code in [(b"not JSON", 1008), (b'{"stdin":{"data":"*"}}', 1008),
                          (b" " * ((1 << 20) + 1), 1009)]:
        session = Exec(stack, alloc, ["cat"])
        session.socket.sendall(encode_frame(TEXT, payload))
        assert session.finish().close[0] == code

    ok(stack.delete("/v1/job/web"))
    await_allocs(stack, "complete")
    assert Exec(stack, alloc, "true").finish().close == (1008, 'task "t" is not running.')


def test_a_bad_request_or_a_foreign_origin_is_not_upgraded(stack, alloc):
    def status(alloc=alloc, command="true", **options):
        with Exec(stack, alloc, command, **options) as session:
            return session.status

    assert status(headers={"Origin": stack.address}) == 101
    for origin in "http://example.com", "null", "http://127.0.0.1", stack.address + "0":
        assert status(headers={"Origin": origin}) == 403
    assert status(tty="maybe") == status(ws_handshake="maybe") == status(command=[1]) == 400
    assert status({"ID": UNKNOWN}) == 404
    assert stack.get(of_alloc(alloc, "exec", task="t", command='["true"]')).status == 400


def test_callers_without_a_token_cannot_use_up_the_sessions(stack, alloc):
    with contextlib.ExitStack() as cleanup:
        def attempt():
            session = Exec(stack, alloc, "true", token=None, ws_handshake="true")
            return cleanup.enter_context(session).status
        assert [attempt() for _ in range(33)] == [101] * 32 + [503]
        assert Exec(stack, alloc, "true").finish().exit_code == 0


def test_the_cli_pipes_a_command(nomad, alloc):
    done = nomad("alloc", "exec", alloc["ID"][:8], "/bin/sh", "-c", "cat; echo oh >&2; exit 4",
                 input="x" * 300_000)
    assert (done.returncode, done.stdout, done.stderr) == (4, "x" * 300_000, "oh\n")
    done = nomad("alloc", "exec", alloc["ID"], "true", input="", env={"NOMAD_TOKEN": client(
        nomad.stack, may("default", "read-job", "list-jobs")).secret})
    assert done.returncode == 1 and "Permission denied" in done.stderr


def test_the_cli_gives_an_interactive_shell(stack, nomad, alloc):
    master, slave = pty.openpty()
    screen = bytearray()

    def resize(height, width):
        fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", height, width, 0, 0))

    def shows(text):
        while select.select([master], [], [], 0.05)[0]:
            screen.extend(os.read(master, 4096))
        return text in screen

    def enter(keys, answer):
        screen.clear()
        os.write(master, keys)
        wait_until(lambda: shows(answer), what=(answer, screen))

    resize(31, 101)
    cli = subprocess.Popen(
        ["setsid", "--ctty", nomad.path, "alloc", "exec", alloc["ID"], "env", "PS1=ready>",
         "/bin/sh"], env={**nomad_cli.environment(), **stack.env},
        stdin=slave, stdout=slave, stderr=slave)
    try:
        enter(b"", b"ready>")
        for size in (31, 101), (50, 132):
            resize(*size)
            enter(b'until [ "$(stty size)" = "%d %d" ]; do :; done; echo $((6*7))!\r' % size,
                  b"42!\r\nready>")
        enter(b"sh -c 'echo $COLOUR; exec sleep 600'\r", b"teal")
        enter(b"\x03", b"ready>")
        os.write(master, b"exit 5\r")
        assert cli.wait(timeout=30) == 5
    finally:
        cli.kill()
        os.close(master)
        os.close(slave)

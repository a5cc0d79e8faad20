"""`allocd dev`: starting, keeping its children alive, and stopping."""
import os
import pwd
import resource
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from contextlib import closing, suppress
from pathlib import Path

import psycopg2
import pytest

import processes
from acl_records import put_namespace
from polling import wait_until
from replies import ok
from stack import BINARY

LIST = "/v1/allocations"


def serves(stack):
    with suppress(ConnectionError):
        return stack.get(LIST).status == 200


def family(stack):
    return [each.pid for each in processes.descendants(stack.process.pid)]


def have_ended(pids):
    return not any(map(processes.process, pids))


def mode(path):
    return path.stat().st_mode & 0o777


def failure_of(stack, **options):
    stack.launch(**options)
    assert stack.process.wait(timeout=60) == 1
    return stack.log()


def test_env_is_private_and_works_in_a_shell(stack):
    script = '. "$1/env" && psql -XAt "$ALLOCD_DATABASE" -c "select count(*) from allocd.nodes"'
    printed = subprocess.check_output(["sh", "-c", script, "sh", stack.directory], text=True)

    assert printed == "0\n"
    assert stack.address == f"http://127.0.0.1:{stack.port}"
    assert mode(stack.directory / "env") == mode(stack.directory / "token") == 0o600
    assert mode(stack.runtime_directory) & 0o067 == 0


def test_no_log_has_the_token_or_a_query(stack):
    assert stack.get("/v1/logged?region=global&private-words").status == 404
    wait_until(lambda: '"/v1/logged"' in (stack.directory / "access.log").read_text())

    for path in [stack.log_path, *stack.directory.glob("*.log")]:
        assert stack.token not in path.read_text()
    assert "private-words" not in (stack.directory / "access.log").read_text()


def test_postgresql_is_private_and_durable_and_workers_own_nothing(stack):
    assert stack.sql("""SELECT current_setting('listen_addresses'), current_setting('fsync'),
                               current_setting('server_encoding')""") == [("", "on", "UTF8")]
    assert stack.sql("""SELECT DISTINCT rolsuper, EXISTS (SELECT FROM pg_shdepend
                                                           WHERE refobjid = r.oid)
                          FROM pg_stat_activity JOIN pg_roles r ON r.oid = usesysid
                         WHERE application_name LIKE 'allocd serve%'""") == [(False, False)]


def test_a_restart_keeps_the_data_the_token_and_the_address(fresh_stack):
    stack = fresh_stack
    env = stack.env
    put_namespace(stack, "kept")
    assert stack.stop() == 0

    assert stack.start().env == env
    ok(stack.get("/v1/namespace/kept"))
    assert len(ok(stack.get("/v1/acl/tokens")).json()) == 1


def test_a_revoked_token_is_replaced_and_stays_revoked(fresh_stack):
    stack = fresh_stack
    revoked = stack.token
    accessor = ok(stack.get("/v1/acl/token/self")).json()["AccessorID"]
    ok(stack.delete(f"/v1/acl/token/{accessor}"))
    stack.stop()

    stack.start()
    assert serves(stack)
    assert stack.get(LIST, token=revoked).status == 403
    refused = stack.put("/v1/acl/bootstrap", token=None)
    assert refused.status == 400 and "bootstrap already done" in refused.text


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_everything(new_stack, number):
    stack = new_stack().start(preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    everyone = family(stack)

    assert stack.stop(number) == 0
    assert have_ended(everyone)
    assert not stack.runtime_directory.exists()


@pytest.mark.parametrize("number, status", [(signal.SIGINT, 0), (signal.SIGKILL, -9)])
def test_an_interrupted_first_start_does_not_spoil_the_next(new_stack, number, status):
    stack = new_stack()
    stack.launch()
    wait_until((stack.directory / "postgres.incomplete/PG_VERSION").exists)

    assert stack.stop(number) == status
    assert not (stack.directory / "env").exists()
    assert serves(stack.start())


def test_children_die_with_dev_and_the_next_start_works(fresh_stack):
    stack = fresh_stack
    everyone, env = family(stack), stack.env
    put_namespace(stack, "kept")
    stack.stop(signal.SIGKILL)

    assert stack.start().env == env
    wait_until(lambda: have_ended(everyone))
    ok(stack.get("/v1/namespace/kept"))


def test_requests_queue_while_workers_restart(fresh_stack):
    stack = fresh_stack
    workers = stack.pids("worker")
    assert len(workers) == 2
    for pid in workers:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: stack.log().count("will restart") == 2)

    assert stack.get(LIST).status == 200
    wait_until(lambda: len(stack.pids("worker")) == 2)


def test_nginx_restarts_without_its_old_workers(fresh_stack):
    stack = fresh_stack
    [master] = stack.pids("nginx")
    old = [each.pid for each in processes.children(master)]
    assert old
    os.kill(master, signal.SIGKILL)

    wait_until(lambda: have_ended(old))
    wait_until(lambda: serves(stack))


def test_postgresql_restarts_despite_a_busy_orphan(fresh_stack):
    stack = fresh_stack

    def spin():
        with suppress(psycopg2.Error):
            stack.sql("SET statement_timeout = '60s'; DO $$ BEGIN LOOP END LOOP; END $$")

    busy = threading.Thread(target=spin)
    busy.start()
    [(orphan,)] = wait_until(lambda: stack.sql(
        "SELECT pid FROM pg_stat_activity WHERE query LIKE 'SET statement_timeout%LOOP%'"))
    os.kill(*stack.pids("postgres"), signal.SIGKILL)

    wait_until(lambda: have_ended([orphan]))
    wait_until(lambda: serves(stack))
    busy.join()


def test_a_second_dev_in_the_directory_is_refused_and_harmless(stack, new_stack):
    second = new_stack()
    second.launch("--dir", stack.directory)

    assert second.process.wait(timeout=60) == 1
    assert "another `allocd dev` is running" in second.log()
    assert (stack.directory / "env").exists() and serves(stack)


def test_a_port_in_use_is_refused_before_anything_starts(stack, new_stack):
    second = new_stack()
    second.port = stack.port
    second.directory.mkdir()
    (second.directory / "env").write_text("stale")

    assert f"port {stack.port} is in use" in failure_of(second)
    assert [path.name for path in second.directory.iterdir()] == ["runtime"]


def test_a_copy_of_the_directory_runs_beside_it(fresh_stack, new_stack):
    copy = new_stack()
    copy.directory.mkdir()
    shutil.copy(fresh_stack.directory / "runtime", copy.directory)

    assert copy.start().database != fresh_stack.database
    copy.stop()
    assert serves(fresh_stack)


def test_a_damaged_note_cannot_name_a_directory_to_remove(stack, new_stack, tmp_path):
    (tmp_path / "precious").mkdir()
    second = new_stack()
    second.port = stack.port
    second.directory.mkdir()
    (second.directory / "runtime").write_text(str(tmp_path / "precious"))

    failure_of(second)
    assert (tmp_path / "precious").exists()


def test_a_server_that_cannot_start_is_reported_with_its_log(fresh_stack):
    stack = fresh_stack
    stack.stop()
    (stack.directory / "postgres/postgresql.auto.conf").write_text("no_such_setting = 1\n")

    assert "no_such_setting" in failure_of(stack)


def test_an_awkward_directory_and_environment_work(new_stack, tmp_path):
    closed = tmp_path / "closed"
    closed.mkdir(mode=0o700)
    stack = new_stack(closed / """it's "a" $dir; #é""" / ("long" * 50))

    def restrict():
        os.umask(0o077)
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 1024))

    stack.start(preexec_fn=restrict, env={
        "PATH": "/usr/bin:/bin", "LANG": "xx_XX", "LC_ALL": "xx_XX", "NGINX": "/usr/sbin/nginx",
        "PGPORT": "1", "PGSERVICE": "none", "PGDATA": "/nonexistent", "PGOPTIONS": "-c none=1",
        "ALLOCD_DATABASE": "host=/nonexistent", "http_proxy": "unsupported://"})

    assert serves(stack)
    assert mode(closed) == 0o700
    assert resource.prlimit(stack.pids("worker")[0], resource.RLIMIT_NOFILE) == (1024, 1024)


@pytest.fixture
def open_directory():
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.mark.skipif(os.geteuid() != 0, reason="every other test runs as an ordinary user")
def test_an_ordinary_user_can_run_it(open_directory, new_stack):
    user = pwd.getpwnam("nobody")
    stack = new_stack(open_directory / "data", binary=shutil.copy(BINARY, open_directory))
    stack.directory.mkdir()
    os.chown(stack.directory, user.pw_uid, user.pw_gid)

    stack.start(user=user.pw_uid, group=user.pw_gid, extra_groups=[], cwd=open_directory)
    assert serves(stack)
    assert stack.stop() == 0
    assert "another user made" in failure_of(stack)


def exchange(stack, request):
    with closing(socket.create_connection(("127.0.0.1", stack.port), timeout=30)) as link:
        link.sendall(request.encode())
        link.shutdown(socket.SHUT_WR)
        return link.makefile(newline="").read()


@pytest.mark.parametrize("start, status, phrase", [
    ("GET /%zz HTTP/1.1", 400, "malformed"),
    ("nonsense", 400, "malformed"),
    ("GET /.error/body HTTP/1.1", 404, "not found"),
    ("TRACE / HTTP/1.1", 405, "Invalid method"),
    (f"PUT / HTTP/1.1\r\nContent-Length: {8 * 2**20 + 1}", 413, "8 MiB"),
    (f"GET /{'x' * 50000} HTTP/1.1", 414, "32 KiB"),
    (f"GET / HTTP/1.1\r\nX: {'x' * 50000}", 431, "48 KiB"),
    ("PUT / HTTP/1.1\r\nTransfer-Encoding: gzip", 501, "chunked"),
    ("GET / HTTP/2.0", 505, "1.1"),
], ids=lambda value: value if isinstance(value, int) else "")
def test_nginx_gives_its_own_errors_in_plain_text(stack, start, status, phrase):
    head, _, body = exchange(stack, f"{start}\r\nHost: x\r\n\r\n").partition("\r\n\r\n")

    assert head.startswith(f"HTTP/1.1 {status} ")
    assert "Content-Type: text/plain" in head
    assert phrase in body


def test_a_refusal_reaches_a_client_that_is_still_sending(stack):
    with closing(socket.create_connection(("127.0.0.1", stack.port), timeout=30)) as link:
        link.sendall(b"GET /%zz HTTP/1.1\r\n")
        reply = link.makefile(newline="")
        assert reply.readline().startswith("HTTP/1.1 400 ")
        assert "malformed" in reply.read()

        # After a reset, which loopback delivers within the call that causes it, these would fail.
        link.sendall(b"Host: x\r\n")
        link.sendall(b"\r\n")


def test_an_unreachable_worker_is_a_plain_503(fresh_stack):
    (fresh_stack.runtime_directory / "fastcgi.sock").unlink()

    # Each nginx process may still have a connection from before.
    for pid in fresh_stack.pids("worker"):
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: fresh_stack.log().count("will restart") == 2)

    reply = fresh_stack.get(LIST)
    assert (reply.status, reply.headers.get_content_type()) == (503, "text/plain")
    assert "no allocd worker answered" in reply.text

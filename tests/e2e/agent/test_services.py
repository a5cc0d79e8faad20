"""The services that an agent registers, and the checks that decide an allocation's health."""
import contextlib
import select
import socket
import socketserver
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from durations import HOUR, MILLISECOND, SECOND
from job_runs import (STARTED, allocs_of, await_alloc, await_event, await_status, events, fetch,
                      pids_of, register, run, set_flag, stop_job, until_flag)
from job_specs import NO_RESCHEDULE, group, job, task
from polling import wait_until
from replies import ok


@contextlib.contextmanager
def serving(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


class Checked(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        lacks_length = self.command == "POST" and "Content-Length" not in self.headers
        status = 411 if lacks_length else self.server.status
        self.server.asked.append((self.command, self.path, self.headers["X-Job"], body))
        self.send_response(status)
        self.send_header("Content-Length", len(self.server.page))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(self.server.page)

    do_GET = do_HEAD = do_POST = answer


@pytest.fixture
def site():
    """Stands where a task would listen."""
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Checked)) as server:
        server.status, server.page, server.asked = 200, b"fine", []
        yield server


def service(name="api", **members):
    return {"Name": name, "Provider": "nomad", "PortLabel": "http", **members}


def networked(*tasks, port=18080, **members):
    return job(group(*tasks, Networks=[{"ReservedPorts": [{"Label": "http", "Value": port}]}],
                     **members))


def checked(port, check, deadline=HOUR, **members):
    check = {"Name": "c", "Interval": SECOND, "Timeout": SECOND, **check}
    update = {"MinHealthyTime": MILLISECOND, "HealthyDeadline": deadline,
              "ProgressDeadline": 2 * HOUR}
    return networked(task(Services=[service(Checks=[check], **members)]), port=port, Update=update,
                     ReschedulePolicy=NO_RESCHEDULE)


def registered(stack, name="api"):
    return ok(stack.get(f"/v1/service/{name}")).json()


def health(alloc):
    return (alloc.get("DeploymentStatus") or {}).get("Healthy")


def await_health(stack, alloc):
    return health(await_alloc(stack, alloc, lambda now: health(now) is not None))


def test_services_of_group_and_task_are_registered_interpolated_and_withdrawn(stack, agent):
    own = service("${NOMAD_JOB_NAME}-${ROLE}", Tags=["${node.datacenter}", "${NOMAD_PORT_http}"])
    alloc = run(stack, networked(task(Services=[own], Env={"ROLE": "db"}), Services=[service()]))

    [shared], [single] = registered(stack), registered(stack, "web-db")
    assert shared["ID"] == f"_nomad-task-{alloc['ID']}-group-g-api-http"
    assert [single[name] for name in ("Address", "Port", "Tags", "AllocID", "NodeID")] == [
        "127.0.0.1", 18080, ["dc1", "18080"], alloc["ID"], agent.id]

    stop_job(stack)
    await_status(stack, alloc, "complete")
    assert registered(stack) + registered(stack, "web-db") == []


@pytest.mark.parametrize("services", [
    [service(Tags=["a"]), service("${NAME}", Tags=["b"])], [service(PortLabel="")],
    [service(), service("${EMPTY}")], [service(), service("${ODD}", Address="${ODD}")],
], ids=["twice the same", "no port", "empty name", "odd name"])
def test_an_odd_service_does_not_keep_the_status_from_the_server(stack, agent, services):
    env = {"NAME": "api", "EMPTY": "", "ODD": "é /\0" * 600}
    run(stack, networked(task(Services=services, Env=env)))
    assert len(registered(stack)) == 1


@pytest.mark.parametrize("of_task, of_group", [(HOUR, 0), (0, HOUR)])
def test_a_service_is_withdrawn_before_the_shutdown_delay(stack, agent, of_task, of_group):
    alloc = run(stack, networked(task(Services=[service()], ShutdownDelay=of_task),
                                 ShutdownDelay=of_group))
    assert registered(stack)
    stop_job(stack)

    wait_until(lambda: registered(stack) == [])
    assert fetch(stack, alloc)["ClientStatus"] == "running"
    assert pids_of(alloc)


def test_a_tasks_service_is_withdrawn_while_it_waits_to_restart(stack, agent):
    policy = {"Attempts": 1, "Delay": HOUR, "Interval": 2 * HOUR}
    alloc = run(stack, networked(task(until_flag(), Services=[service()]), RestartPolicy=policy))
    assert registered(stack)
    set_flag(agent, alloc)
    await_event(stack, alloc, "Restarting")
    assert registered(stack) == []


class Relay(socketserver.BaseRequestHandler):
    """Passes bytes to the stack and back, but for the heartbeats that it is told to lose."""

    def handle(self):
        relay = self.server
        with socket.create_connection(("127.0.0.1", relay.port)) as far, \
                contextlib.suppress(ConnectionError):
            while data := (source := select.select([self.request, far], [], [])[0][0]).recv(65536):
                if b"/heartbeat HTTP" in data:
                    if relay.to_lose:
                        relay.to_lose -= 1
                        return
                    relay.beats += 1
                (far if source is self.request else self.request).sendall(data)


def test_a_service_survives_a_missed_heartbeat(new_stack, new_agent):
    stack = new_stack().start(env={"ALLOCD_HEARTBEAT_TTL": "3s"})
    with serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay)) as relay:
        relay.port, relay.to_lose, relay.beats = stack.port, 0, 0
        agent = new_agent(stack=SimpleNamespace(
            address=f"http://127.0.0.1:{relay.server_address[1]}", token=stack.token)).start()
        alloc = run(stack, networked(Services=[service()]))
        [before] = registered(stack)

        # libcurl itself repeats a request once, if a kept connection closes under it.
        relay.to_lose, relay.beats = 2, 0
        wait_until(lambda: not relay.to_lose and relay.beats >= 4)
        assert "no contact with the server" in agent.log()
        assert registered(stack) == [before]
        assert events(fetch(stack, alloc)) == STARTED


def test_an_allocation_is_healthy_only_once_its_http_check_passes(stack, agent, site):
    site.status = 503
    alloc = run(stack, checked(site.server_port, {
        "Type": "http", "Path": "/up/${NOMAD_TASK_NAME}", "Method": "POST", "Body": "hello",
        "Header": {"X-Job": ["${NOMAD_JOB_ID}"]}}))
    wait_until(lambda: len(site.asked) >= 2)
    assert site.asked[0] == ("POST", "/up/t", "web", b"hello")
    assert health(fetch(stack, alloc)) is None

    site.status = 200
    assert await_health(stack, alloc) is True


@pytest.mark.parametrize("method, size", [("HEAD", 4), ("POST", 4), ("GET", 3 << 20)])
def test_an_http_check_passes_whatever_its_method_and_the_pages_size(stack, agent, site, method,
                                                                     size):
    site.page = b"x" * size
    alloc = run(stack, checked(site.server_port, {"Type": "http", "Path": "/", "Method": method}))
    assert await_health(stack, alloc) is True
    assert site.asked[0][0] == method


def test_an_allocation_is_healthy_only_once_its_tcp_check_connects(stack, agent):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        alloc = run(stack, checked(listener.getsockname()[1], {"Type": "tcp"}))
        run(stack, job(name="later"))
        assert health(fetch(stack, alloc)) is None

        listener.listen()
        assert await_health(stack, alloc) is True


def test_a_check_that_fails_past_the_deadline_makes_the_allocation_unhealthy(stack, agent, site):
    site.status = 500
    register(stack, checked(site.server_port, {"Type": "http", "Path": "/"}, deadline=SECOND))
    [alloc] = wait_until(lambda: allocs_of(stack))
    assert await_health(stack, alloc) is False
    assert "Alloc Unhealthy" in events(fetch(stack, alloc))


def test_a_readiness_check_does_not_decide_health(stack, agent, site):
    site.status = 500
    alloc = run(stack, checked(site.server_port, {"Type": "http", "Path": "/"}, OnUpdate="ignore"))
    assert await_health(stack, alloc) is True

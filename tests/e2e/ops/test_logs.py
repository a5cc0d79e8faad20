"""What the logs of nginx, the workers, the agent and PostgreSQL hold, and what they never do."""
import re
import signal
import socket
from urllib.parse import quote

from job_runs import run
from job_specs import job
from polling import wait_until

PRIVATE = "hunter2"


def logs_of(stack, agent):
    return {path.name: path.read_text(errors="replace")
            for path in [stack.log_path, agent.log_path, *stack.directory.glob("*.log")]}


def send_raw(stack, text):
    with socket.create_connection(("127.0.0.1", stack.port)) as link:
        link.sendall(text.encode())
        return int(link.makefile().readline().split()[1])


def test_no_log_has_a_query_and_the_cause_of_a_502_can_be_found(stack, new_agent):
    agent = new_agent().start()
    alloc = run(stack, job())
    command = quote(f'["login","--password={PRIVATE}"]')
    exec_path = f"/v1/client/allocation/{alloc['ID']}/exec"
    referer = {"Referer": f"http://127.0.0.1/ui?{PRIVATE}"}

    for path in ["allocations", "jobs", "nodes", "evaluations", "vars", "event/stream", "nothing",
                 f"client/fs/cat/{alloc['ID']}", f"client/fs/logs/{alloc['ID']}"]:
        for name in ["filter", "prefix", "next_token", "index", "namespace", "path", "task"]:
            stack.request("GET", f"/v1/{path}?topic=None&{name}={PRIVATE}", headers=referer)
    assert send_raw(stack, f"PUT /v1/jobs?{PRIVATE} HTTP/1.1\r\nHost: x\r\n"
                           "Content-Length: 99999999\r\n\r\n") == 413
    assert send_raw(stack, f"GET /%zz?{PRIVATE} HTTP/1.1\r\nHost: x\r\n\r\n") == 400

    agent.stop(signal.SIGKILL)
    upgrade = {"Upgrade": "websocket", "Connection": "upgrade", "Sec-WebSocket-Version": "13",
               "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA=="}
    assert stack.get(f"{exec_path}?task=t&command={command}", headers=upgrade).status == 502
    assert stack.get(f"/v1/client/allocation/{alloc['ID']}/stats", headers=referer).status == 502

    connection = wait_until(lambda: re.search(
        rf'path="{exec_path}" status=502 .* connection=(\d+) upstream="[^"]*127\.0\.0\.1:\d+',
        logs_of(stack, agent)["access.log"]), what="the access log")[1]
    wait_until(lambda: "/stats" in logs_of(stack, agent)["nginx.log"], what="the error log")
    logs = logs_of(stack, agent)
    assert re.search(rf"\*{connection} connect\(\) failed \(111: Connection refused\)",
                     logs["nginx.log"])
    assert [line for text in logs.values() for line in text.splitlines() if PRIVATE in line] == []

"""A real Nomad to mirror, a relay that stands before it, and `allocd mirror` itself."""
import contextlib
import os
import re
import select
import socket
import socketserver
import subprocess
import threading
import uuid
from pathlib import Path

from stack import BINARY, ROOT, Stack, clean_environment, free_port
from waiting import wait_until

# What docs/operating/mirror.md gives as the least policy.
LEAST_POLICY = re.search(r"```hcl\n(.*?)```", (ROOT / "docs/operating/mirror.md").read_text(), re.S)[1]


def ok(reply):
    assert reply.status == 200, reply.text
    return reply.json() if reply.body else None


def three_free_ports():
    while True:
        first = free_port()
        with contextlib.suppress(OSError), contextlib.ExitStack() as held:
            for port in range(first, first + 3):
                held.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return first


class Reference:
    """A Nomad server and client, with ACLs."""
    request, get, put, delete = Stack.request, Stack.get, Stack.put, Stack.delete

    def __init__(self, home, version, binary):
        self.home, self.version, self.binary = home, version, binary
        self.port = three_free_ports()
        self.address = f"http://127.0.0.1:{self.port}"
        self.token = self.process = None

    def answer(self, method, path):
        assert self.process.poll() is None, (self.home / "log").read_text()
        with contextlib.suppress(OSError):
            reply = self.request(method, path)
            return reply.json() if reply.status == 200 else None

    def start(self):
        with (self.home / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [ROOT / "tests/tools/reference-nomad", self.home, str(self.port), "--acl"],
                env={**clean_environment(), "NOMAD_VERSION": self.version,
                     "NOMAD_PREFIX": os.path.dirname(os.path.dirname(self.binary))},
                stdout=log, stderr=log)
        self.token = self.token or wait_until(lambda: self.answer("PUT", "/v1/acl/bootstrap"), 60,
                                              "Nomad's leader")["SecretID"]
        wait_until(lambda: [node for node in self.answer("GET", "/v1/nodes") or []
                            if node["Status"] == "ready"], 90, "Nomad's node")
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def close(self):
        """Tasks would outlive the agent, and their mounts too."""
        try:
            for job in ok(self.get("/v1/jobs?namespace=*")):
                ok(self.delete(f"/v1/job/{job['ID']}?namespace={job['Namespace']}"))
            wait_until(lambda: all(alloc["ClientStatus"] not in ("pending", "running")
                                   for alloc in ok(self.get("/v1/allocations?namespace=*"))), 60)
        finally:
            self.process.kill()
            self.process.wait()
            for mount in reversed(Path("/proc/mounts").read_text().splitlines()):
                if Path(mount.split()[1]).is_relative_to(self.home):
                    subprocess.run(["umount", mount.split()[1]], check=True)

    def allocs(self, job, namespace="default"):
        return ok(self.get(f"/v1/job/{job}/allocations?namespace={namespace}"))

    def register(self, name, namespace="default", count=1, meta=None):
        ok(self.put("/v1/jobs", {"Job": {
            "ID": name, "Namespace": namespace, "Datacenters": ["*"], "Meta": meta,
            "TaskGroups": [{
                "Name": "web", "Count": count, "Update": {"MaxParallel": 0},
                "EphemeralDisk": {"SizeMB": 10},
                "Networks": [{"DynamicPorts": [{"Label": "http"}]}],
                "Services": [{"Name": name, "Provider": "nomad", "PortLabel": "http"}],
                "Tasks": [{"Name": "app", "Driver": "raw_exec",
                           "LogConfig": {"MaxFiles": 1, "MaxFileSizeMB": 1},
                           "Config": {"command": "/bin/sh",
                                      "args": ["-c", "echo hello; exec sleep 600"]}}]}]}}))

    def run(self, namespace="default"):
        """The stub of a new job's running allocation."""
        name = f"job-{uuid.uuid4().hex[:8]}"
        self.register(name, namespace)
        return wait_until(lambda: [alloc for alloc in self.allocs(name, namespace)
                                   if alloc["ClientStatus"] == "running"], 60, name)[0]

    def end(self, job, namespace="default"):
        ok(self.delete(f"/v1/job/{job}?namespace={namespace}"))
        wait_until(lambda: all(alloc["ClientStatus"] not in ("pending", "running")
                               for alloc in self.allocs(job, namespace)), 60, f"{job} to end")

    def policy(self, rules):
        name = f"policy-{uuid.uuid4().hex[:8]}"
        ok(self.put(f"/v1/acl/policy/{name}", {"Name": name, "Rules": rules}))
        return name

    def new_token(self, *rules, **members):
        return ok(self.put("/v1/acl/token", {
            "Type": "client", "Policies": [self.policy(each) for each in rules], **members}))


class Passage(socketserver.BaseRequestHandler):
    def handle(self):
        relay = self.server
        with contextlib.suppress(OSError), contextlib.ExitStack() as held:
            near = self.request
            if relay.tls:
                near = held.enter_context(relay.tls.wrap_socket(near, server_side=True))
            received = b""
            while b"\r\n\r\n" not in received:
                if not (more := near.recv(65536)):
                    return
                received += more
            head, body = received.split(b"\r\n\r\n", 1)
            path = head.split()[1].decode()
            token = re.search(rb"(?im)^X-Nomad-Token: *(\S+)", head)
            relay.seen.append((path, token and token[1].decode()))
            if status := relay.refuse(path):
                near.sendall(b"HTTP/1.1 %d No\r\nContent-Length: 0\r\nRetry-After: 1\r\n"
                             b"Connection: close\r\n\r\n" % status)
                return
            if not re.search(rb"(?im)^Upgrade:", head):
                head += b"\r\nConnection: close"
            far = held.enter_context(socket.create_connection(("127.0.0.1", relay.target)))
            far.sendall(head + b"\r\n\r\n" + body)
            while True:
                for source in select.select([near, far], [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    (far if source is near else near).sendall(data)


class Relay(socketserver.ThreadingTCPServer):
    """Passes requests on to Nomad, and notes the path and token of each in `seen`. `refuse` may
    give a status for a path, which is then the answer."""
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, nomad, tls=None):
        super().__init__(("127.0.0.1", 0), Passage)
        self.target, self.tls, self.seen = nomad.port, tls, []
        self.refuse = lambda path: None
        self.address = f"http{'s' if tls else ''}://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Mirror:
    def __init__(self, stack, address, token, log):
        self.log_path = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [BINARY, "mirror", address], stdout=output, stderr=output,
                env={**clean_environment(), **stack.env, "ALLOCD_MIRROR_TOKEN": token})

    def log(self):
        return self.log_path.read_text()

    def await_log(self, text):
        def has_it():
            assert self.process.poll() is None, self.log()
            return text in self.log()
        wait_until(has_it, what=f"the mirror to log {text!r}")
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        print(self.log())
        if self.process.poll() is None:
            self.process.terminate()
            try:
                assert self.process.wait(30) == 0
            finally:
                self.kill()


def reads(server):
    """All that a mirror holds, by path."""
    found = {}

    def read(path):
        reply = server.get(path)
        found[path] = reply.json() if reply.status == 200 else reply.status
        return found[path] if reply.status == 200 else []

    read("/v1/namespaces")
    stubs = read("/v1/allocations?namespace=*")
    for stub in stubs + read("/v1/allocations?namespace=*&resources=true"):
        stub["DesiredTransition"].setdefault("MigrateDisablePlacement", None)  # 1.6 has none
    for stub in stubs:
        read(f"/v1/allocation/{stub['ID']}")
        read(f"/v1/allocation/{stub['ID']}/services?namespace={stub['Namespace']}")
        if isinstance(whole := found[f"/v1/allocation/{stub['ID']}"], dict):
            whole.pop("SignedIdentities", None)  # credentials, which allocd does not store
    for names in read("/v1/services?namespace=*"):
        for service in names["Services"]:
            read(f"/v1/service/{service['ServiceName']}?namespace={names['Namespace']}")
        names["Services"].sort(key=lambda service: service["ServiceName"])
    if isinstance(names := found["/v1/services?namespace=*"], list):
        names.sort(key=lambda each: each["Namespace"])
    return found


def differences(ours, theirs, place=""):
    if isinstance(ours, list) and isinstance(theirs, list):
        ours, theirs = dict(enumerate(ours)), dict(enumerate(theirs))
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return [line for key in {**ours, **theirs}
                for line in differences(ours.get(key, ...), theirs.get(key, ...), f"{place} {key}")]
    return [] if ours == theirs else [f"{place}: {ours!r:.200} for {theirs!r:.200}"]


def await_equal(stack, nomad, timeout=10):
    """The default is too short for the timed reconciliation to be what does it."""
    with contextlib.suppress(TimeoutError):
        return wait_until(lambda: reads(stack) == reads(nomad), timeout)
    found = differences(reads(stack), reads(nomad))
    assert not found, "\n".join(found)

"""A real Nomad, for allocd to mirror."""
import contextlib
import os
import socket
import subprocess
import uuid
from pathlib import Path

from polling import wait_until
from replies import json_of, ok
from stack import ROOT, Stack, clean_environment, free_port


def three_free_ports():
    while True:
        first = free_port()
        with contextlib.suppress(OSError), contextlib.ExitStack() as held:
            for port in range(first, first + 3):
                held.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return first


class NomadServer:
    """A Nomad server and client, with ACLs."""
    request, get, put, delete = Stack.request, Stack.get, Stack.put, Stack.delete

    def __init__(self, home, version, binary, *flags):
        """`flags` are those of tests/tools/reference-nomad."""
        self.home, self.version, self.binary, self.flags = home, version, binary, flags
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
                [ROOT / "tests/tools/reference-nomad", self.home, str(self.port), "--acl",
                 *self.flags],
                env={**clean_environment(), "NOMAD_VERSION": self.version,
                     "NOMAD_PREFIX": os.path.dirname(os.path.dirname(self.binary))},
                stdout=log, stderr=log)
        self.token = self.token or wait_until(lambda: self.answer("PUT", "/v1/acl/bootstrap"), 60,
                                              "Nomad's leader")["SecretID"]
        wait_until(self.is_ready, 90, "Nomad's node")
        return self

    def is_ready(self):
        nodes = self.answer("GET", "/v1/nodes")
        if "--server-only" in self.flags:
            return nodes is not None
        return any(node["Status"] == "ready" for node in nodes or [])

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def close(self):
        """Tasks would outlive the agent, and their mounts too."""
        try:
            for job in json_of(self.get("/v1/jobs?namespace=*")):
                ok(self.delete(f"/v1/job/{job['ID']}?namespace={job['Namespace']}"))
            wait_until(lambda: all(alloc["ClientStatus"] not in ("pending", "running")
                                   for alloc in json_of(self.get("/v1/allocations?namespace=*"))),
                       60)
        finally:
            self.process.kill()
            self.process.wait()
            for mount in reversed(Path("/proc/mounts").read_text().splitlines()):
                if Path(mount.split()[1]).is_relative_to(self.home):
                    subprocess.run(["umount", mount.split()[1]], check=True)

    def allocs(self, job, namespace="default"):
        return json_of(self.get(f"/v1/job/{job}/allocations?namespace={namespace}"))

    def register(self, name, namespace="default", count=1, meta=None, update=None, service=None,
                 script="echo hello; exec sleep 600", **members):
        ok(self.put("/v1/jobs", {"Job": {
            "ID": name, "Namespace": namespace, "Datacenters": ["*"], "Meta": meta, **members,
            "TaskGroups": [{
                "Name": "web", "Count": count,
                "Update": None if "Type" in members else update or {"MaxParallel": 0},
                "EphemeralDisk": {"SizeMB": 10},
                "Networks": [{"DynamicPorts": [{"Label": "http"}]}],
                "Services": [{"Name": service or name, "Provider": "nomad", "PortLabel": "http"}],
                "Tasks": [{"Name": "app", "Driver": "raw_exec",
                           "LogConfig": {"MaxFiles": 1, "MaxFileSizeMB": 1},
                           "Config": {"command": "/bin/sh", "args": ["-c", script]}}]}]}}))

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

    def collect(self, path):
        """Has Nomad collect what has finished, until the record at that path is gone."""
        wait_until(lambda: self.put("/v1/system/gc") and self.get(path).status == 404)

    def policy(self, rules):
        name = f"policy-{uuid.uuid4().hex[:8]}"
        ok(self.put(f"/v1/acl/policy/{name}", {"Name": name, "Rules": rules}))
        return name

    def new_token(self, *rules, **members):
        return json_of(self.put("/v1/acl/token", {
            "Type": "client", "Policies": [self.policy(each) for each in rules], **members}))

"""A node that only talks: it runs nothing, and reports what a test tells it to."""
import uuid

from job_runs import allocs_of, register
from polling import wait_until
from private_schema.nodes import expire_heartbeat, never_expire_heartbeat
from private_schema.planning import is_scheduler_idle
from replies import ok


class FakeNode:
    def __init__(self, stack, cpu=1000, memory=1000, ports=100, **members):
        self.stack = stack
        self.id = str(uuid.uuid4())
        self.secret = str(uuid.uuid4())
        self.description = {
            "ID": self.id, "SecretID": self.secret, "Name": "fake", "Datacenter": "dc1",
            "NodePool": "default",
            "Attributes": {"nomad.service_discovery": "true", "nomad.version": "1.11.3"},
            "NodeResources": {"Cpu": {"CpuShares": cpu}, "Memory": {"MemoryMB": memory},
                              "MinDynamicPort": 20000, "MaxDynamicPort": 19999 + ports,
                              "Networks": [{"IP": "127.0.0.1"}]}, **members}

    def register(self, **options):
        return self.stack.put("/v1/internal/register", {"Node": self.description}, **options)

    def path(self, rest=""):
        return f"/v1/internal/node/{self.id}{rest}"

    def get(self, rest):
        return self.stack.get(self.path(rest), token=self.secret)

    def put(self, rest, body=None):
        return self.stack.put(self.path(rest), body, token=self.secret)

    def report(self, status, *allocs, **members):
        return ok(self.put("/updates", {"Allocs": [
            {"ID": each["ID"], "ClientStatus": status, **members} for each in allocs]}))

    def report_health(self, *allocs, healthy=True):
        return self.report("running", *allocs, DeploymentStatus={"Healthy": healthy})

    def serve(self, alloc, *names):
        return self.report("running", alloc, Services=[
            {"ID": f"_nomad-task-{alloc['ID']}-{name}", "ServiceName": name,
             "Address": "127.0.0.1", "Port": 8080, "Tags": ["blue"]} for name in names])

    def fall_silent(self):
        """Returns once it is down, without waiting out the time that a heartbeat lasts. If it had
        only a few allocations, they are lost by then."""
        def is_down():
            expire_heartbeat(self.stack, self.id, after="-3 s")
            return self.status() == "down"
        wait_until(is_down, what="the node to go down")

    def status(self):
        return ok(self.stack.get(f"/v1/node/{self.id}")).json()["Status"]


def add_node(stack, **options):
    """It stays ready without heartbeats."""
    node = FakeNode(stack, **options)
    ok(node.register())
    never_expire_heartbeat(stack, node.id)
    return node


def settle(stack):
    """Waits until no evaluation is due, and no blocked one has room to try."""
    wait_until(lambda: is_scheduler_idle(stack), what="the scheduler to be idle")
    wait_until(lambda: all("WaitUntil" in each for each in
                           ok(stack.get("/v1/evaluations?namespace=*&status=pending")).json()),
               what="the evaluations to be answered")


def live(stack, name="web", namespace="default"):
    """The allocations that should run, once placement is done, by name."""
    settle(stack)
    return sorted((each for each in allocs_of(stack, name, namespace)
                   if each["DesiredStatus"] == "run"
                   and each["ClientStatus"] in ("pending", "running")),
                  key=lambda each: each["Name"])


def place(stack, spec):
    register(stack, spec)
    return live(stack, spec["ID"], spec.get("Namespace", "default"))


def ids(records):
    return [each["ID"] for each in records]

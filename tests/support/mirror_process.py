"""`allocd mirror`, and the comparison of what it serves with what Nomad does."""
import contextlib
import re
import subprocess

from polling import wait_until
from stack import BINARY, ROOT, clean_environment

# What docs/operating/mirror.md gives as the least policy.
LEAST_POLICY = re.search(r"```hcl\n(.*?)```", (ROOT / "docs/operating/mirror.md").read_text(),
                         re.S)[1]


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

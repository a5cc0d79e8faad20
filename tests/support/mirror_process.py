"""`allocd mirror`, and the comparison of what it serves with what Nomad does."""
import contextlib
import re
import signal
import subprocess

from polling import wait_until
from stack import BINARY, ROOT, clean_environment

# What docs/operating/mirror.md gives as the least policy.
LEAST_POLICY = re.search(r"```hcl\n(.*?)```", (ROOT / "docs/operating/mirror.md").read_text(),
                         re.S)[1]
UP_TO_DATE = "the mirror is up to date"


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

    @contextlib.contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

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


def cleaned(value):
    """Without the differences that docs/using/differences.md lists."""
    if isinstance(value, list):
        return [cleaned(each) for each in value
                if not isinstance(each, dict) or each.get("Namespace") != "-"]
    if not isinstance(value, dict):
        return value
    if "ServiceName" in str(value.get("Services")) and "Namespace" in value:
        value["Services"].sort(key=lambda service: service["ServiceName"])
    if isinstance(value.get("Job"), dict) and "ClientStatus" in value:
        value["Job"]["Payload"] = bool(value["Job"]["Payload"])
    return {key: cleaned(each) for key, each in value.items()
            if key not in ("SignedIdentities", "MigrateDisablePlacement")}


def reads(server, **options):
    """All that a mirror holds, with its indexes and page tokens, by path."""
    found = {}

    def read(path):
        reply = server.get(f"/v1/{path}", **options)
        body = cleaned(reply.json()) if reply.status == 200 else None
        if path.startswith("services") and body:
            body.sort(key=lambda each: each["Namespace"])
        found[path] = [reply.status, reply.headers["X-Nomad-Index"],
                       reply.headers["X-Nomad-NextToken"], body]
        return body or []

    for namespace in read("namespaces"):
        read(f"namespace/{namespace['Name']}")
    for table, extra in [("allocations", "resources=true"), ("jobs", "meta=true"),
                         ("nodes", "resources=true&os=true"), ("evaluations", "status=complete"),
                         ("deployments", "reverse=true")]:
        read(table)
        read(f"{table}?namespace=*&{extra}")
        read(f"{table}?namespace=*&per_page=1")
    for table, parts in [
            ("allocation", ["{}/services"]),
            ("job", ["{}/summary", "{}/allocations", "{}/evaluations", "{}/deployments",
                     "{}/deployment"]),
            ("node", ["{}/allocations"]), ("evaluation", ["{}/allocations"]),
            ("deployment", ["allocations/{}"])]:
        for record in read(f"{table}s?namespace=*"):
            query = f"?namespace={record.get('Namespace', '')}&related=true"
            read(f"{table}s{query}&prefix={record['ID'][:8]}")
            for part in "{}", *parts:
                read(f"{table}/{part.format(record['ID'])}{query}")
    for names in read("services?namespace=*"):
        for service in names["Services"]:
            if "/" not in service["ServiceName"]:
                read(f"service/{service['ServiceName']}?namespace={names['Namespace']}")
    return found


def differences(ours, theirs, place=""):
    if isinstance(ours, list) and isinstance(theirs, list):
        ours, theirs = dict(enumerate(ours)), dict(enumerate(theirs))
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return [line for key in {**ours, **theirs}
                for line in differences(ours.get(key, ...), theirs.get(key, ...), f"{place} {key}")]
    return [] if ours == theirs else [f"{place}: {ours!r:.200} for {theirs!r:.200}"]


def await_equal(stack, nomad, timeout=20):
    """With allocd's own token, so that Nomad answers none of it. It waits for Nomad to rest."""
    with contextlib.suppress(TimeoutError):
        return wait_until(lambda: reads(stack) == reads(nomad), timeout)
    found = differences(reads(stack), reads(nomad))
    assert not found, "\n".join(found[:20])


def held(stack):
    return {row[0] for row in stack.sql("SELECT id::text FROM allocd.allocations")}


def gaps(stack):
    return stack.sql("SELECT cause, namespace, ended_at < 'infinity' FROM allocd.history_gaps"
                     " ORDER BY id")


def forwarded(proxy, token):
    """The paths that Nomad was asked with a caller's token, but for the check of that token."""
    return [path for path, seen in proxy.seen if seen == token and "/v1/acl/" not in path]

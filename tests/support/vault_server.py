"""A real Vault in development mode, in the releases that allocd is tested with."""
import fcntl
import functools
import http.client
import json
import os
import shutil
import subprocess
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

from stack import free_port
from waiting import wait_until

# The first is open source, and takes only fixed keys. The second fetches them.
PACKAGES = {"1.1.3": "vault<1.15", "2.0.1": "vault=2.0.1"}
VERSIONS = list(PACKAGES)


def is_release(path, version):
    if not path or not os.access(path, os.X_OK):
        return False
    printed = subprocess.run([path, "version"], env={}, capture_output=True, text=True)
    return printed.stdout.replace(",", " ").split()[:2] == ["Vault", f"v{version}"]


@functools.cache
def find(version):
    """The path of that release, installed from conda-forge if need be; None if it cannot be."""
    if is_release(shutil.which("vault"), version):
        return shutil.which("vault")

    prefix = Path(tempfile.gettempdir(), f"reference-vault-{version}")
    path = prefix / "bin/vault"
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # other pytest processes want it too
        if not path.exists() and shutil.which("micromamba"):
            subprocess.run(["micromamba", "create", "-q", "-y", "-p", prefix, "-c", "conda-forge",
                            PACKAGES[version]], timeout=600)
    return path if is_release(path, version) else None


class Vault:
    def __init__(self, path, version, home):
        self.version = version
        self.port = free_port()
        self.address = f"http://127.0.0.1:{self.port}"
        (home / "vault.hcl").write_text("disable_clustering = true\n")
        self.process = subprocess.Popen(
            [path, "server", "-dev", f"-dev-listen-address=127.0.0.1:{self.port}",
             "-dev-root-token-id=root", f"-config={home}/vault.hcl"],
            env={"HOME": home, "PATH": os.defpath}, stdout=subprocess.DEVNULL)

    def await_ready(self):
        def has_its_mount():
            assert self.process.poll() is None
            with suppress(OSError, AssertionError):
                return self.call("GET", "secret/config")
        wait_until(has_its_mount, timeout=60, what="Vault")

    def close(self):
        self.process.kill()
        self.process.wait()

    def call(self, method, path, body=None):
        """As root."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as link:
            link.request(method, quote(f"/v1/{path}"), body and json.dumps(body),
                         {"X-Vault-Token": "root"})
            reply = link.getresponse()
            text = reply.read()
        assert reply.status in (200, 204), text
        return json.loads(text or "{}")

    def write(self, path, /, **body):
        return self.call("POST", path, body)

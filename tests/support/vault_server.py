"""A real Vault in development mode, in the releases that allocd is tested with."""
import http.client
import json
import os
import subprocess
from contextlib import closing, suppress
from urllib.parse import quote

from peer_releases import find_release
from polling import wait_until
from stack import free_port

# The first is open source, and takes only fixed keys. The second fetches them.
PACKAGES = {"1.1.3": "vault<1.15", "2.0.1": "vault=2.0.1"}
VERSIONS = list(PACKAGES)


def find(version):
    return find_release("vault", version, PACKAGES[version])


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

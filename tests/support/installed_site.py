"""allocd as docs/operating/operations.md sets it up: installed, socket-activated, with TLS."""
import http.client
import json
import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from polling import wait_until
from stack import BINARY, MANAGEMENT, ROOT, Response, Stack, clean_environment, free_port

NGINX = shutil.which("nginx") or "/usr/sbin/nginx"


def account(name):
    """Popen's options to run as that user, if we may."""
    return {"user": name, "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}


def call(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=300,
                          **{"env": clean_environment(), **options})
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def make(target, prefix, *variables):
    call("make", "-s", "-C", BINARY.parent, target, f"prefix={prefix}", f"sysconfdir={prefix}/etc",
         *variables)


@contextmanager
def installation():
    """A temporary prefix that other users can enter."""
    with tempfile.TemporaryDirectory(prefix="allocd-prefix-") as prefix:
        os.chmod(prefix, 0o755)
        make("install", prefix)
        yield Path(prefix)


def certify(directory, name, ca=None, names=None):
    """Writes NAME.pem and NAME.key with the commands of docs/operating/operations.md: a CA's, or
    signed by `ca` for `names`."""
    page = (ROOT / "docs/operating/operations.md").read_text()
    functions, ca_options = re.search(r"^(new\(\).*?)^new ca ([^\n]*)", page, re.M | re.S).groups()
    command = f"sign {name} {names}" if ca else f"new {name} {ca_options}"
    call("bash", "-c", functions.replace(" ca.", f" {ca}.") + command, cwd=directory)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class InstalledSite(Stack):
    """Holds its processes in `cleanup`. All of them write to one log."""

    def __init__(self, prefix, cleanup):
        super().__init__(prefix / "run", prefix / "log", binary=prefix / "bin/allocd")
        self.directory.mkdir()
        self.etc = prefix / "etc/allocd"
        self.tls = self.etc / "tls"
        self.tls.mkdir()
        self.cleanup = cleanup
        self.address = f"https://127.0.0.1:{self.port}"
        self.token = None

    def spawn(self, *words, stop=signal.SIGTERM, **options):
        with self.log_path.open("ab") as log:
            process = subprocess.Popen(list(map(str, words)), env=clean_environment(), cwd="/",
                                       stdout=log, stderr=log, **options)
        self.cleanup.callback(process.wait, timeout=30)
        self.cleanup.callback(process.send_signal, stop)
        return process

    def start_postgres(self):
        """It admits nobody without TLS."""
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        programs = (found[-1] if found else Path(shutil.which("initdb"))).parent
        data, port = self.directory / "postgres", free_port()
        data.mkdir()
        if os.geteuid() == 0:
            for path in data, self.tls / "postgres.key":
                shutil.chown(path, "postgres")
        call(programs / "initdb", "-N", "-EUTF8", "--no-locale", "-Uowner", data, cwd="/",
             **account("postgres"))
        (data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 trust\n")
        self.spawn(programs / "postgres", "-D", data, "-F", "-h127.0.0.1", "-p", port, "-k", "",
                   "--ssl=on", f"--ssl_cert_file={self.tls}/postgres.pem",
                   f"--ssl_key_file={self.tls}/postgres.key", stop=signal.SIGINT,
                   **account("postgres"))
        self.database = (f"host=127.0.0.1 port={port} dbname=postgres user=owner "
                         f"sslmode=verify-full sslrootcert={self.tls}/ca.pem")
        wait_until(lambda: "ready to accept connections" in self.log(), what="PostgreSQL")
        call(self.binary, "migrate", "--database", self.database)
        self.sql("CREATE ROLE allocd LOGIN IN ROLE allocd_worker")

    def start_workers(self):
        """Two, unprivileged, on one socket that they get as from systemd."""
        key, configuration = self.etc / "shared.key", self.etc / "allocd.conf"
        call(self.binary, "keygen", key)
        key.chmod(0o644)
        configuration.write_text(configuration.read_text().replace("#key-file", "key-file").replace(
            "host=/run/postgresql dbname=allocd",
            f"{self.database} user=allocd sslcert=/nonexistent"))
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.directory / "fastcgi.sock"))
            listener.listen()
            listener.setblocking(False)
            for _ in range(2):
                self.spawn("sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null', "-",
                           self.binary, "serve", "--config", configuration, stdin=listener,
                           **account("nobody"))
        wait_until(lambda: self.log().count("worker serving") == 2, what="the workers")

    def nginx_command(self):
        """The shipped server block, with only its port and its two system paths changed."""
        server = (self.etc / "nginx/server.conf").read_text().replace(
            "listen 4646", f"listen 127.0.0.1:{self.port}")
        for path in "/run/allocd", "/var/log/nginx":
            server = server.replace(path, str(self.directory))
        temporary = "".join(f"{kind}_temp_path {kind};"
                            for kind in ["client_body", "fastcgi", "proxy", "scgi", "uwsgi"])
        (self.directory / "nginx.conf").write_text(
            ("user root;" if os.geteuid() == 0 else "")
            + "daemon off; pid nginx.pid; error_log stderr; events {}\n"
            + f"http {{ access_log off; {temporary}\n{server}}}")
        return NGINX, "-p", self.directory, "-c", "nginx.conf", "-e", "stderr"

    def request(self, method, path, body=None, token=MANAGEMENT, ca="ca"):
        token = self.token if token is MANAGEMENT else token
        context = ssl.create_default_context(cafile=self.tls / f"{ca}.pem")
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        with closing(http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60,
                                                 context=context)) as link:
            link.request(method, path, body and json.dumps(body),
                         {"X-Nomad-Token": token} if token else {})
            reply = link.getresponse()
            return Response(reply.status, reply.headers, reply.read())


@contextmanager
def running_site():
    with installation() as prefix, ExitStack() as cleanup:
        site = InstalledSite(prefix, cleanup)
        cleanup.callback(lambda: print(site.log()))
        certify(site.tls, "ca")
        certify(site.tls, "nginx", "ca", "IP:127.0.0.1")
        certify(site.tls, "postgres", "ca", "IP:127.0.0.1")
        site.start_postgres()
        site.start_workers()
        site.spawn(site.binary, "errorlog", "--log-socket", site.directory / "errorlog.sock")
        wait_until((site.directory / "errorlog.sock").exists, what="allocd errorlog")
        site.spawn(*site.nginx_command())
        wait_until(lambda: listens(site.port), what="nginx")
        site.token = site.put("/v1/acl/bootstrap").json()["SecretID"]
        site.env = {"NOMAD_ADDR": site.address, "NOMAD_TOKEN": site.token,
                    "NOMAD_CACERT": str(site.tls / "ca.pem")}
        yield site

"""`allocd serve` as an operator runs it: a database of its own, nginx, and no token yet."""
import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

from polling import wait_until
from stack import BINARY, ROOT, Stack, clean_environment, run_allocd


def write_nginx_configuration(directory, port):
    text = (ROOT / "nginx/dev.conf.in").read_text()
    for name, value in {"USER": "user root;" if os.geteuid() == 0 else "", "PORT": port,
                        "SOCKET": directory / "fastcgi.sock", "PROCESSES": 1,
                        "ERRORLOG": directory / "errorlog.sock", "CONNECTIONS": 256}.items():
        text = text.replace(f"@{name}@", str(value))
    (directory / "nginx.conf").write_text(text)
    for name in ["http.conf", "node.conf", "nomad.conf", "nomad-limits.conf", "nomad-tls.conf",
                 "site.conf"]:
        shutil.copy(ROOT / "nginx" / name, directory)


def answers(bare):
    try:
        return bare.get("/v1/namespaces").status == 200
    except ConnectionError:
        return False


@contextmanager
def serving(database, *settings):
    """One worker behind its own nginx. Gives a Stack's ways of reaching it."""
    with ExitStack() as cleanup:
        directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="allocd-bare-")))
        bare = Stack(directory, directory / "log", workers=1)
        bare.token = None
        bare.database = database
        bare.env = {"NOMAD_ADDR": f"http://127.0.0.1:{bare.port}"}
        write_nginx_configuration(directory, bare.port)

        log = cleanup.enter_context(bare.log_path.open("ab"))
        for command in [
            [BINARY, "errorlog", "--log-socket", "errorlog.sock"],
            [BINARY, "serve", "--database", bare.database, "--socket", "fastcgi.sock", *settings],
            [shutil.which("nginx") or "/usr/sbin/nginx", "-p", directory, "-c", "nginx.conf",
             "-e", "stderr"],
        ]:
            process = subprocess.Popen(command, cwd=directory, env=clean_environment(),
                                       stdout=log, stderr=log)
            cleanup.callback(process.wait, timeout=30)
            cleanup.callback(process.terminate)
        wait_until(lambda: answers(bare), what="a bare server")
        yield bare


@contextmanager
def bare_server(host, *settings):
    """As `serving`, on a new database in the PostgreSQL of the stack `host`."""
    name = f"test_{uuid.uuid4().hex}"
    database = f"{host.database} dbname={name}"
    host.sql(f"CREATE DATABASE {name}")
    try:
        assert run_allocd("migrate", "--database", database).returncode == 0
        with serving(database, *settings) as bare:
            yield bare
    finally:
        host.sql(f"DROP DATABASE {name} (FORCE)")

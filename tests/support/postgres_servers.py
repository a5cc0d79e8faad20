"""PostgreSQL servers and poolers of a test's own, which listen only on sockets in one directory."""
import atexit
import functools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg2

from bare_server import serving
from polling import wait_until
from replies import ok
from sql_client import Database
from stack import clean_environment, run_allocd

# Neither PostgreSQL nor PgBouncer runs as root.
ACCOUNT = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
AS_ACCOUNT = ({"user": ACCOUNT.pw_uid, "group": ACCOUNT.pw_gid, "extra_groups": []}
              if os.geteuid() == 0 else {})


def program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"),
                    key=lambda path: float(path.parts[-3]))
    path = debian[-1] if debian else shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")
    assert path, f"{name} is not installed; scripts/test installs it"
    return path


def address(*servers, user="worker"):
    """A connection string that names each of the servers."""
    hosts = ",".join(str(each.site.home) for each in servers)
    ports = ",".join(str(each.port) for each in servers)
    return f"host={hosts} port={ports} user={user} dbname=allocd"


class Server:
    def __init__(self, site):
        site.count += 1
        self.site = site
        self.port = 5000 + site.count  # only names the socket
        self.directory = site.home / str(self.port)
        self.owner = address(self, user="owner")

    def launch(self, *command, stop=signal.SIGQUIT):
        with self.site.log_path.open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **self.site.options)
        self.site.callback(self.stop, stop)
        wait_until(self._answers, what=f"{command} to answer")
        return self

    def _answers(self):
        assert self.process.poll() is None, self.site.log_path.read_text()
        try:
            return self.sql("SELECT 1", database="postgres")
        except psycopg2.OperationalError:
            return False

    def start(self, *wrapper):
        return self.launch(*wrapper, program("postgres"), "-D", self.directory, "-p",
                           str(self.port), "-k", self.site.home, "--listen_addresses=",
                           "--fsync=off", "--shared_buffers=16MB")

    def stop(self, number=signal.SIGQUIT):
        """By default as in a crash: with no checkpoint, and without waiting for a standby."""
        self.process.send_signal(number)
        self.process.wait(timeout=30)

    def database(self, name="allocd"):
        """As its owner."""
        return Database(f"{self.owner} dbname={name}")

    def connect(self):
        return self.database().connect()

    def sql(self, query, *params, database="allocd"):
        return self.database(database).sql(query, *params)

    def set(self, name, value):
        self.sql(f"ALTER SYSTEM SET {name} = %s", value)
        self.sql("SELECT pg_reload_conf()")
        wait_until(lambda: self.sql(f"SHOW {name}") == [(value,)])

    def standby(self):
        standby = Server(self.site)
        self.site.run(program("pg_basebackup"), "-d", self.owner, "-D", standby.directory,
                      "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
        standby.start()
        wait_until(lambda: self.sql("SELECT state FROM pg_stat_replication") == [("streaming",)])
        return standby

    def synchronous_standby(self):
        standby = self.standby()
        self.set("synchronous_standby_names", "*")
        wait_until(lambda: self.sql("SELECT sync_state FROM pg_stat_replication") == [("sync",)])
        return standby

    def await_replay(self, primary):
        (place,), = primary.sql("SELECT pg_current_wal_lsn()")
        wait_until(lambda: self.sql("SELECT pg_last_wal_replay_lsn() >= %s", place) == [(True,)])

    def pause_replay(self):
        self.sql("SELECT pg_wal_replay_pause()")
        wait_until(lambda: self.sql("SELECT pg_get_wal_replay_pause_state()") == [("paused",)])

    def promote(self):
        assert self.sql("SELECT pg_promote()") == [(True,)]

    def pooler(self):
        """PgBouncer in transaction mode, with fewer connections than a worker has threads."""
        pooler = Server(self.site)
        users, settings = (pooler.directory.with_suffix(each) for each in [".users", ".ini"])
        users.write_text('"owner" ""\n"worker" ""\n')
        settings.write_text(f"[databases]\n* = host={self.site.home} port={self.port}\n"
                            f"[pgbouncer]\nunix_socket_dir = {self.site.home}\n"
                            f"listen_port = {pooler.port}\nauth_type = trust\nauth_file = {users}\n"
                            "pool_mode = transaction\ndefault_pool_size = 2\n"
                            "server_round_robin = 1\n")
        for path in [users, settings]:
            path.chmod(0o644)
        # PgBouncer has no handler for SIGQUIT, which a shell's background job inherits as ignored.
        return pooler.launch(program("pgbouncer"), settings, stop=signal.SIGTERM)


@functools.cache
def initialized_cluster():
    """A data directory for new servers to copy, which takes a fifth of initdb's CPU."""
    site = Site()
    atexit.register(site.close)
    site.run(program("initdb"), "-D", site.home / "data", "-E", "UTF8", "--no-locale", "-U",
             "owner", "--auth=trust", "--no-sync", "--wal-segsize=1")
    return site.home / "data"


class Site(ExitStack):
    """Ends everything that was started through it."""

    def __init__(self):
        super().__init__()
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="allocd-site-")))
        os.chown(self.home, ACCOUNT.pw_uid, -1)
        self.options = {"cwd": self.home, "env": {**clean_environment(), "LC_ALL": "C"},
                        **AS_ACCOUNT}
        self.log_path = self.home / "log"
        self.count = 0
        self.token = None
        self.key = self.home / "shared.key"
        self.key.touch(0o600)
        self.key.write_text(run_allocd("keygen").stdout)

    def run(self, *command):
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, **self.options)
        assert done.returncode == 0, done.stderr

    def empty_server(self):
        server = Server(self)
        self.run("cp", "-a", initialized_cluster(), server.directory)
        server.start().sql("CREATE DATABASE allocd", database="postgres")
        return server

    def primary(self):
        server = self.empty_server()
        done = run_allocd("migrate", "--database", server.owner)
        assert done.returncode == 0, done.stderr
        server.sql("CREATE ROLE worker LOGIN IN ROLE allocd_worker")
        return server

    @contextmanager
    def serving(self, database, *settings):
        with serving(database, "--key-file", self.key, *settings) as host:
            try:
                self.token = self.token or ok(host.put("/v1/acl/bootstrap")).json()["SecretID"]
                host.token = self.token
                yield host
            finally:
                print(host.log())

    def host(self, database, *settings):
        """An nginx and a worker, with a management token."""
        return self.enter_context(self.serving(database, *settings))

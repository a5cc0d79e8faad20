"""The command line: help, settings, and the schema's part in `migrate` and `serve`."""
import uuid

import pytest

from stack import run_allocd

COMMANDS = ["dev", "serve", "agent", "migrate", "import", "mirror", "keygen", "errorlog"]
NOWHERE = "host=/nonexistent"


@pytest.fixture
def new_database(stack):
    """Makes databases without a schema, and gives their connection strings."""
    names = []

    def make(options=""):
        names.append(f"test_{uuid.uuid4().hex}")
        stack.sql(f"CREATE DATABASE {names[-1]} {options}")
        return f"{stack.database} dbname={names[-1]}"

    yield make
    for name in names:
        stack.sql(f"DROP DATABASE {name} (FORCE)")


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_is_listed_and_has_help(command):
    done = run_allocd(command, "--help")

    assert done.returncode == 0
    assert f"allocd {command}" in done.stdout and "--config" in done.stdout
    assert f"\n  {command} " in run_allocd("--help").stdout


@pytest.mark.parametrize("args, phrase", [
    ([], "Usage: allocd COMMAND"),
    (["srve"], "there is no command 'srve'"),
    (["migrate"], "give --database, or set ALLOCD_DATABASE"),
    (["migrate", "--databse=x"], "--databse"),
    (["import", "--database=x"], "name a file to import"),
    (["keygen", "a", "b"], "name one file at most"),
    (["errorlog"], "give --log-socket"),
    (["mirror", "--database=x"], "give Nomad's address"),
    (["agent", "--dir=a", "--server=nginx"], "server is not a URL"),
    (["dev", "--port", "65536"], "--port: expected a whole number from 1 to 65535"),
    (["dev", "--workers", "0"], "--workers: expected a whole number from 1 to 256"),
    (["dev", "here"], "unexpected argument 'here'"),
    (["dev", "--config", "/nonexistent"], "cannot open /nonexistent"),
])
def test_a_usage_error_names_its_cause(args, phrase, tmp_path):
    done = run_allocd(*args, cwd=tmp_path)

    assert (done.returncode, done.stdout) == (2, "")
    assert phrase in done.stderr


def test_a_flag_beats_the_environment_which_beats_the_file(tmp_path):
    config = tmp_path / "allocd.conf"
    config.write_text(f"database = {NOWHERE}/file\n")
    env = {"ALLOCD_DATABASE": f"{NOWHERE}/variable"}

    assert "/file/" in run_allocd("migrate", env={"ALLOCD_CONFIG": str(config)}).stderr
    assert "/variable/" in run_allocd("migrate", "--config", config, env=env).stderr
    assert "/flag/" in run_allocd("migrate", "--database", f"{NOWHERE}/flag", env=env).stderr


def test_devs_file_reaches_its_workers(new_stack, tmp_path):
    (tmp_path / "allocd.conf").write_text(f"[serve]\nregion = west\ndatabase = {NOWHERE}\n")
    stack = new_stack().start("--config", "allocd.conf", cwd=tmp_path)

    assert stack.get("/v1/allocations?region=west").status == 200
    assert stack.get("/v1/allocations?region=global").status != 200


def test_migrate_says_what_it_did(new_database):
    database = new_database()
    first, second = (run_allocd("migrate", "--database", database) for _ in range(2))

    assert (first.returncode, second.returncode) == (0, 0)
    assert "Migrated the schema from version 0" in first.stdout
    assert "up to date" in second.stdout


def test_migrate_refuses_a_database_that_is_not_utf8(new_database):
    database = new_database("TEMPLATE template0 ENCODING 'SQL_ASCII'")
    done = run_allocd("migrate", "--database", database)

    assert done.returncode == 1
    assert "create it with ENCODING 'UTF8'" in done.stderr


def test_a_failed_connection_does_not_show_the_password():
    done = run_allocd("migrate", "--database", f"{NOWHERE} password=hunter2")

    assert done.returncode == 1
    assert "database unavailable" in done.stderr and "hunter2" not in done.stderr


def test_a_worker_refuses_a_schema_that_it_cannot_serve(new_database, tmp_path):
    done = run_allocd("serve", "--database", new_database(), "--socket", "fastcgi.sock",
                      cwd=tmp_path)

    assert done.returncode == 1
    assert "run `allocd migrate`" in done.stderr

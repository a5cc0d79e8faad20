"""Fixtures for tests that use allocd from outside. TEST_ALLOCD names another binary to test."""
import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

import nomad_cli
from agent_process import Agent
from bare_server import bare_server
from fake_node import add_node
from private_schema.scheduling import holding_evals
from stack import Stack, running_stack

# psycopg2 would heed them.
for name in [name for name in os.environ if name.startswith("PG")]:
    del os.environ[name]


@pytest.fixture(scope="session", autouse=True)
def sanitizer_reports():
    """Fails the run if any process of a sanitized build reports, whoever started it."""
    directory = Path(tempfile.mkdtemp(prefix="allocd-sanitizers-"))
    directory.chmod(0o1733)
    os.environ["G_SLICE"] = "always-malloc"
    os.environ["ASAN_OPTIONS"] = f"log_path={directory}/report:handle_abort=1"
    # Beside ASan, gcc's UBSan ignores log_path; its abort is what ASan then reports.
    os.environ["UBSAN_OPTIONS"] = f"log_path={directory}/report:abort_on_error=1:print_stacktrace=1"
    # What GLib does inside its own locks is hidden from ThreadSanitizer.
    rules = directory.with_suffix(".rules")
    rules.write_text("called_from_lib:libglib-2.0.so.0\n")
    os.environ["TSAN_OPTIONS"] = f"log_path={directory}/report:suppressions={rules}"
    yield
    rules.unlink()
    reports = [path.read_text() for path in directory.iterdir()]
    shutil.rmtree(directory)
    assert not reports, "\n".join(reports)


@pytest.fixture(scope="session")
def shared_stack(tmp_path_factory):
    with running_stack(tmp_path_factory.mktemp("shared")) as stack:
        yield stack


@pytest.fixture(scope="module")
def module_stack(tmp_path_factory):
    """A stack with one worker, which only one file's tests share. Nothing empties it for them."""
    with running_stack(tmp_path_factory.mktemp("module"), workers=1) as stack:
        yield stack


@pytest.fixture
def stack(shared_stack):
    """A running stack with no data. Other tests use it too, so leave its processes alone."""
    shared_stack.empty()
    seen = len(shared_stack.log())
    yield shared_stack
    printed = shared_stack.log()[seen:]
    print(printed)
    assert "a child ended" not in printed


@pytest.fixture
def evaluations_held(stack):
    """Keeps new evaluations pending, so that the test's own writes are the only ones."""
    with holding_evals(stack):
        yield


@pytest.fixture
def new_stack(tmp_path):
    """Makes stacks that are not started yet, and stops them after the test."""
    made = []

    def make(directory=None, **options):
        name = f"stack{len(made)}"
        made.append(Stack(directory or tmp_path / name, tmp_path / f"{name}.log", **options))
        return made[-1]

    yield make
    for stack in made:
        if stack.process:
            stack.process.terminate()
            print(stack.log())
    for stack in made:
        stack.discard()


@pytest.fixture
def fresh_stack(new_stack):
    """A running stack of the test's own, whose processes it may kill."""
    return new_stack().start()


@pytest.fixture
def new_agent(stack):
    """Makes agents that are not started yet, for `stack` unless given another. After the test it
    ends them and their tasks."""
    home = Path(tempfile.mkdtemp(prefix="allocd-agents-"))
    home.chmod(0o711)
    made = []

    def make(*settings, stack=stack):
        made.append(Agent(stack, home / f"node{len(made)}", *settings))
        return made[-1]

    yield make
    with ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, home)
        for each in made:
            print(each.log())
            cleanup.callback(each.close)


@pytest.fixture
def agent(new_agent):
    return new_agent().start()


@pytest.fixture(params=nomad_cli.VERSIONS)
def nomad(request, stack):
    """The stock CLI, aimed at `stack`."""
    path = nomad_cli.find(request.param)
    if not path:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"NOT TESTED with nomad {request.param}: put it on PATH, or install micromamba")
    return nomad_cli.Nomad(path, request.param, stack)


@pytest.fixture
def node(stack):
    """A ready node that runs nothing."""
    return add_node(stack)


@pytest.fixture
def bare(stack):
    """A server on a new database, whose ACLs are not bootstrapped."""
    with bare_server(stack) as server:
        yield server

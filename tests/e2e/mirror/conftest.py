"""Real Nomad, a proxy before it, and mirrors of it."""
import itertools
import os
import uuid
from contextlib import ExitStack

import pytest

import nomad_cli
from mirror_process import LEAST_POLICY, UP_TO_DATE, Mirror
from nomad_server import NomadServer
from polling import wait_until
from recording_proxy import RecordingProxy


def start_nomad(cleanup, home, version, *flags):
    if not (binary := nomad_cli.find(version)):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"NOT TESTED with nomad {version}: put it on PATH, or install micromamba")
    real = NomadServer(home, version, binary, *flags)
    cleanup.callback(real.close)
    real.start()
    real.mirror_token = real.new_token(LEAST_POLICY)["SecretID"]
    return real


@pytest.fixture(scope="module")
def references(tmp_path_factory):
    """Gives the Nomad of a release, which has one allocation that runs throughout."""
    made = {}

    def of(version):
        if version not in made:
            made[version] = start_nomad(cleanup, tmp_path_factory.mktemp("nomad"), version,
                                        "--limits")
            made[version].alloc = made[version].run()
        return made[version]

    with ExitStack() as cleanup:
        yield of


@pytest.fixture
def new_nomad(tmp_path_factory, version):
    """For a test that needs a Nomad to itself."""
    with ExitStack() as cleanup:
        yield lambda *flags: start_nomad(cleanup, tmp_path_factory.mktemp("nomad"), version, *flags)


@pytest.fixture(params=nomad_cli.VERSIONS)
def version(request):
    return request.param


@pytest.fixture
def real(references, version):
    return references(version)


@pytest.fixture
def proxy(real):
    with RecordingProxy(real) as proxy:
        yield proxy


@pytest.fixture
def stack(module_stack):
    """Not the shared one: a database that has mirrored goes on forwarding."""
    module_stack.empty()
    wait_until(lambda: module_stack.get("/v1/status/leader").status == 200,
               what="the worker to learn that it serves no mirror")
    yield module_stack
    assert "a child ended" not in module_stack.log()


@pytest.fixture
def start_mirror(stack, tmp_path):
    numbers = itertools.count()

    def start(address, token):
        mirror = Mirror(stack, address, token, tmp_path / f"{next(numbers)}.log")
        cleanup.callback(mirror.close)
        return mirror

    with ExitStack() as cleanup:
        yield start


@pytest.fixture
def new_mirror(proxy, start_mirror, real):
    return lambda token=real.mirror_token: start_mirror(proxy.address, token)


@pytest.fixture
def mirror(new_mirror, stack, proxy):
    mirror = new_mirror().await_log(UP_TO_DATE)
    path = f"/v1/status/leader?{uuid.uuid4()}"
    wait_until(lambda: stack.get(path, token=None) and (path, None) in proxy.seen,
               what="the worker to learn Nomad's address")
    wait_until(lambda: stack.get("/v1/namespaces").headers["X-Nomad-KnownLeader"] == "true")
    return mirror

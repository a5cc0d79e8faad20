"""What each release stored opens whole: its database, its shared key and its agent's directory."""
import json
import shutil
import subprocess
import uuid
from types import SimpleNamespace

import pytest

from bare_server import serving
from job_runs import await_allocs, run
from job_specs import job
from polling import wait_until
from postgres_servers import program
from release_recordings import PATIENT, RECORDINGS, expect_as_recorded
from replies import ok
from stack import run_allocd


@pytest.fixture(params=sorted(RECORDINGS.glob("*.tar.xz")), ids=lambda path: path.name)
def upgraded(request, stack, tmp_path):
    """A worker on a recorded database that was migrated, and what the release had answered."""
    subprocess.run(["tar", "-xpf", request.param, "-C", tmp_path], check=True)
    name = f"test_{uuid.uuid4().hex}"
    database = f"{stack.database} dbname={name}"
    stack.sql(f"CREATE DATABASE {name}")
    try:
        subprocess.run([program("psql"), "-Xq", "-vON_ERROR_STOP=1", "-o/dev/null", "-f",
                        tmp_path / "database.sql", database], check=True)
        done = run_allocd("migrate", "--database", database)
        assert done.returncode == 0, done.stderr
        recorded = SimpleNamespace(**json.loads((tmp_path / "recorded.json").read_text()))
        with serving(database, "--key-file", tmp_path / "shared.key", *PATIENT) as server:
            server.token, server.address = recorded.token, server.env["NOMAD_ADDR"]
            yield server, recorded
    finally:
        stack.sql(f"DROP DATABASE {name} (FORCE)")


def test_the_api_and_the_views_give_what_the_release_gave(upgraded):
    server, recorded = upgraded
    expect_as_recorded(server, recorded)

    ok(server.get("/v1/jobs", token=recorded.reader))
    assert server.get("/v1/jobs?namespace=team", token=recorded.reader).status == 403
    variable = ok(server.get("/v1/var/nomad/jobs/web", token=recorded.identity)).json()
    assert variable["Items"] == {"a": "sealed-value"}


def test_an_agent_takes_up_the_directory_of_the_release(upgraded, new_agent, tmp_path):
    server, recorded = upgraded
    agent = new_agent(stack=server)
    shutil.move(tmp_path / "agent", agent.directory)
    agent.start()

    starts = agent.path(recorded.running, "alloc/data/starts")
    wait_until(lambda: starts.read_text() == "sealed-value\n" * 2, what="the task to run again")
    assert [each["ID"] for each in await_allocs(server, "running")] == [recorded.running["ID"]]

    broken, = await_allocs(server, "failed", name="broken")
    logs = f"/v1/client/fs/logs/{broken['ID']}?task=t&type=stderr&plain=true"
    assert ok(server.get(logs)).text == "broken\n"

    child = ok(server.put("/v1/job/report/dispatch", {})).json()["DispatchedJobID"]
    await_allocs(server, "complete", name=child)
    assert run(server, job(name="new"))["NodeID"] == recorded.running["NodeID"]
    agent.close()

"""Health, metrics and logs."""
import re
import shlex
import subprocess

from blocking_queries import Waiter
from fake_node import FakeNode, place
from identities import identity, sign, wanted
from job_specs import group, job, task
from metrics import METRICS, metrics
from polling import wait_until
from postgres_servers import Site, address
from private_schema.ingest import insert_mirror
from replies import ok


def test_health_and_leader_follow_the_database_and_need_no_token():
    with Site() as site:
        server = site.primary()
        host = site.host(address(server))
        assert ok(host.get("/v1/agent/health", token=None)).json()["server"]["ok"] is True
        assert ok(host.get("/v1/status/leader", token=None)).json() == f"127.0.0.1:{host.port}"

        server.stop()
        assert host.get("/v1/jobs?prefix=private").status == 503
        health = host.get("/v1/agent/health", token=None)
        assert (health.status, health.json()["server"]["ok"]) == (500, False)
        assert host.get("/v1/status/leader", token=None).status == 503

        ours = [line for line in host.log().splitlines() if "level=" in line]
        assert all("=" in word for line in ours for word in shlex.split(line))
        request = re.search(r'request="?(\w{32})"? path="?/v1/jobs', host.log())[1]
        wait_until(lambda: request in (host.directory / "access.log").read_text())
        assert host.token not in host.log() and "private" not in host.log()

        server.start()
        wait_until(lambda: host.get("/v1/agent/health").status == 200)
        assert metrics(host)['allocd_requests_total{route="/v1/jobs",code="5xx"}'] == 1


def test_every_worker_reports_the_sum_of_all_and_no_counter_falls():
    series = 'allocd_requests_total{route="/v1/jobs",code="%s"}'
    with Site() as site:
        database = address(site.primary())
        hosts = [site.host(database), site.host(database)]
        metrics(hosts[0])
        for turn in range(1, 7):
            host = hosts[turn % 2]
            ok(host.get("/v1/jobs"))
            assert host.get("/v1/jobs", token=None).status == 403
            for each in [metrics(host), metrics(hosts[1 - turn % 2])]:
                assert (each[series % "2xx"], each[series % "4xx"]) == (turn, turn)
                assert each['allocd_request_seconds_count{route="/v1/jobs"}'] == 2 * turn
                assert each["allocd_workers"] == 2

        waiters = [Waiter(host, "/v1/jobs") for host in hosts]
        wait_until(lambda: [metrics(host)["allocd_waiters"] for host in hosts] == [2, 2])
        assert not any(waiter.has_answer() for waiter in waiters)

        for _ in range(3):
            ok(hosts[0].get("/v1/allocations"))
        found = metrics(hosts[0])
        assert found["allocd_cache_hits_total"] > 0 and found["allocd_cache_misses_total"] > 0
        assert found["allocd_database_call_seconds_sum"] > 0


def test_promtool_accepts_the_metrics_with_identities_and_a_mirror(fresh_stack):
    stack = fresh_stack
    node = FakeNode(stack)
    ok(node.register())
    alloc, = place(stack, job(group(task(Identities=[identity("near", 600), identity("far")]))))
    sign(node, wanted(alloc, "near"), wanted(alloc, "far"))
    stack.get('/v1/no"such\\route')
    insert_mirror(stack, stack.address + "/unused", silent_for="1 hour")

    found = metrics(stack)
    assert 400 < found["allocd_identity_nearest_expiry_seconds"] <= 600
    assert found["allocd_mirror_lag_seconds"] >= 3600
    assert found['allocd_nodes{status="ready"}'] == 1
    done = subprocess.run(["promtool", "check", "metrics"], input=ok(stack.get(METRICS)).text,
                          capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_metrics_name_their_one_format(stack):
    reply = stack.get("/v1/metrics")
    assert reply.status == 400 and "format=prometheus" in reply.text

"""Workers that disagree on how long things are kept."""
import re

from alloc_history import task_states
from alloc_records import allocation, load
from durations import SECOND
from fake_node import FakeNode, ids, settle
from job_runs import register
from job_specs import job
from polling import wait_until
from postgres_servers import Site, address
from private_schema.audit import plant_audit
from private_schema.history import age_history, age_setting_claims
from private_schema.ingest import drop
from private_schema.scheduling import age_job
from replies import ok

SHORT = ["--history-retention=1s", "--collect-after=1s", "--heartbeat-ttl=2s"]


def leave_history(host):
    """Two states, a task event, a collected allocation and an audit row."""
    drop(host, *load(host, [allocation(TaskStates=task_states({"Type": "Started", "Time": 1}))]))
    plant_audit(host)


def await_pruning(host):
    return wait_until(lambda: re.findall(r'pruned history" retention="(\w+)" (.*)', host.log()))


def jobs(host):
    return ids(ok(host.get("/v1/jobs")).json())


def heartbeat_ttl(host):
    return ok(FakeNode(host).register()).json()["HeartbeatTTL"]


def test_the_longest_settings_hold_until_their_workers_have_been_gone_for_a_while():
    one_of_each = 'states="2" task_events="1" audit_rows="1" collected_allocs="1"'
    with Site() as site:
        server = site.primary()
        with site.serving(address(server)) as host:
            host.database = host.env["ALLOCD_DATABASE"] = server.owner
            leave_history(host)
            age_history(host, 89)
            leave_history(host)
            for name in "older", "newer":
                register(host, job(name=name))
                ok(host.delete(f"/v1/job/{name}"))
            settle(host)
        age_history(server, 2)
        age_job(server, "older", hours=5)
        age_job(server, "newer", hours=3)

        # All were down for a week, and the one with the short settings is the first to start.
        age_setting_claims(server, "7 days")
        with site.serving(address(server), *SHORT) as host:
            assert await_pruning(host) == [("2160h0m0s", one_of_each)]
            wait_until(lambda: jobs(host) == ["newer"])
            assert heartbeat_ttl(host) == 15 * SECOND
            assert host.log().count("another worker's longer setting holds") == 3
            assert host.log().count("no worker has run with it for 10m0s") == 2
        assert server.sql("SELECT count(*) FROM allocd.audit") == [(1,)]

        age_setting_claims(server, "11 minutes", longer_than=2 * SECOND)
        with site.serving(address(server), *SHORT) as host:
            assert await_pruning(host) == [("1s", one_of_each)]
            wait_until(lambda: jobs(host) == [])
            assert heartbeat_ttl(host) == 2 * SECOND

            # A longer setting takes hold of a worker that is already running.
            site.host(address(server))
            wait_until(lambda: heartbeat_ttl(host) == 15 * SECOND)

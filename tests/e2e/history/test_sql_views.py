"""The views, the role that reads them, and the cookbook of docs/using/sql.md."""
from datetime import datetime, timedelta, timezone

import psycopg2.errors
import pytest

from alloc_history import change, hours_ago, task_states
from alloc_records import allocation, load, new_id
from durations import SECOND
from fake_node import add_node, place
from job_specs import sized
from private_schema.access import CALL_OF_A_PRIVATE_FUNCTION, READ_OF_A_PRIVATE_TABLE
from private_schema.audit import plant_audit
from private_schema.ingest import drop
from private_schema.scheduling import eval_due_times
from private_schema.upgrades import ALL_SCHEMAS
from replies import ok
from sql_cookbook import as_reader, cookbook, with_variables

VIEWS = ["allocation_history", "allocations", "audit", "history_gaps", "job_versions", "nodes",
         "services", "task_events", "task_states"]


def test_the_reader_may_read_the_commented_views_and_nothing_else(stack):
    assert stack.sql("""SELECT relname, obj_description(oid, 'pg_class') IS NOT NULL FROM pg_class
                         WHERE relnamespace::regnamespace::text = ANY (%s)
                           AND has_table_privilege('allocd_reader', oid, 'SELECT')
                         ORDER BY 1""", ALL_SCHEMAS) == [(view, True) for view in VIEWS]
    for query in (READ_OF_A_PRIVATE_TABLE, "DELETE FROM allocd.audit",
                  "SELECT allocd.reset_acl_bootstrap()", CALL_OF_A_PRIVATE_FUNCTION,
                  f"SELECT allocd.stop_allocation('{new_id()}')"):
        with pytest.raises(psycopg2.errors.InsufficientPrivilege):
            as_reader(stack, query)


def test_no_view_shows_a_jobs_env(stack):
    node, spec = add_node(stack), sized()
    spec["TaskGroups"][0]["Tasks"][0]["Env"] = {"KEY": "MARKER"}
    alloc, = place(stack, spec)
    node.report("running", alloc, TaskStates=task_states({"Type": "Started", "Time": 1}),
                Services=[{"ID": f"_nomad-task-{alloc['ID']}-web", "ServiceName": "web",
                           "Address": "127.0.0.1", "Port": 8080, "Tags": ["blue"]}])
    for view in VIEWS:
        rows = as_reader(stack, f"TABLE allocd.{view}")
        assert rows or view in ("audit", "history_gaps", "job_versions"), view
        assert "MARKER" not in str(rows), view


@pytest.mark.parametrize("time", ["2030-01-02T12:00:00.25Z", "2030-01-03T11:00:00.25+23:00",
                                  "2030-01-01T19:30:00.25-16:30",
                                  f"2030-01-02T12:00:00.25{'0' * 200}Z"])
def test_any_time_of_rfc_3339_is_read(stack, time):
    moment = datetime(2030, 1, 2, 12, 0, 0, 250_000, timezone.utc)
    alloc, = load(stack, [allocation(
        TaskStates=task_states(StartedAt=time, FinishedAt="0001-01-01T00:00:00Z"))])
    assert as_reader(stack, """SET TIME ZONE 'Asia/Tokyo';
        SELECT started_at, finished_at FROM allocd.task_states""") == [(moment, None)]

    ok(stack.put("/v1/allocations/desired-transition", {
        "Allocs": {alloc["ID"]: {}}, "Evals": [{"ID": new_id(), "JobID": "j", "WaitUntil": time}]}))
    assert eval_due_times(stack) == [moment]


def test_the_cookbook_answers_its_questions(stack):
    node, born, lately = new_id(), hours_ago(3.5), hours_ago(0.5)
    alloc, = load(stack, [allocation(
        NodeID=node, ClientStatus="pending", CreateTime=born, ModifyTime=born,
        AllocatedResources={"Tasks": {"t": {"Cpu": {"CpuShares": 7}, "Memory": {"MemoryMB": 9}}}})])
    alloc = change(stack, alloc, ClientStatus="running", ModifyTime=born + 5 * SECOND)
    change(stack, alloc, ClientStatus="failed", ModifyTime=lately, TaskStates=task_states(
        *({"Type": "Restarting", "Time": lately - n} for n in (3, 2, 1)),
        {"Type": "Terminated", "Time": lately, "ExitCode": 2, "DisplayMessage": "Exit Code: 2"}))
    drop(stack, alloc)
    for action in "exec", "stop":
        plant_audit(stack, Action=action, Caller="oncall", Detail="id")
    moment, = stack.sql("SELECT now() - interval '2 hours'")[0]
    answers = [[row[:3] for row in as_reader(stack, with_variables(each, node=node, moment=moment))]
               for each in cookbook().values()]
    assert answers == [
        [("default", "web", "t")], [("default", "web", "t")],
        [("default", "web.g[0]", alloc["ID"])], [("default", 7, 9)] * 3,
        [("default", "web", timedelta(seconds=5))], [("oncall", "id", True)]]

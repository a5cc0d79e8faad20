"""filter= on the allocation list: with the other parameters, and in the database."""
import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import quote

import pytest

from acl_records import READ_DEFAULT, client
from alloc_records import RUNNING, allocation, load, load_samples, sample
from blocking_queries import park
from polling import wait_until
from private_schema.allocs import count_waiting_for_allocs, lock_allocs
from private_schema.query_plans import allocs_read_for_term, analyze_allocs
from replies import ids_of


def path(expression, query=""):
    return f"/v1/allocations?filter={quote(expression)}&{query}"


def team_member(index):
    record = allocation(index // 2 + 1, JobID=f"job-{index % 7}", Name=f"n{index % 3}")
    record["Job"]["Meta"] = {"team": "web"} if index % 7 < 3 else None
    return record


@pytest.mark.parametrize("expression, wanted", [
    ('JobID == "job-1"', lambda a: a["JobID"] == "job-1"),
    ('JobID == "job-1" or CreateIndex > 1090', lambda a: a["JobID"] == "job-1"
     or a["CreateIndex"] > 1090),
    ('Job.Meta.team == "web"', lambda a: a["Job"]["Meta"]),
    ('Job.Meta.team != "web" and Name == n1', lambda a: not a["Job"]["Meta"] and a["Name"] == "n1"),
    ('JobID != "job-2" and Name matches "2$"', lambda a: a["JobID"] != "job-2"
     and a["Name"] == "n2"),
    (" or ".join(f"Job.Meta.key{n} == x" for n in range(20)) + " or JobType == service"
     " and Name == n0", lambda a: a["Name"] == "n0"),
    ('JobID != "job-2" and (Name != n1 or Job.Meta.team == web)', lambda a: a["JobID"] != "job-2"
     and (a["Name"] != "n1" or a["Job"]["Meta"])),
], ids=["column", "columns", "job", "job and document", "column and document", "many paths",
        "most rows"])
def test_a_filter_combines_with_prefix_paging_and_reverse(stack, expression, wanted):
    records = [each for each in load(stack, [team_member(n) for n in range(2200)]) if wanted(each)]
    for prefix, size, reverse in [("", 0, False), ("", 100, True), ("", 129, False),
                                  ("-", 300, True), ("a", 7, False)]:
        expected = [a["ID"] for a in sorted(records, reverse=reverse, key=lambda a: (
            0 if prefix else a["CreateIndex"], a["ID"])) if a["ID"].startswith(prefix.strip("-"))]
        found, token = [], ""
        while token is not None:
            page = stack.get(path(expression, f"prefix={prefix}&per_page={size}&next_token={token}"
                                              f"&reverse={str(reverse).lower()}"))
            found += ids_of(page)
            token = page.headers["X-Nomad-NextToken"]
            assert token is None or token.endswith(expected[len(found)])
        assert found == expected


@pytest.mark.parametrize("expression", ["JobID == idle", "Job.Name == idle"])
def test_a_filtered_waiter_wakes_with_the_new_rows(stack, expression):
    load_samples(stack)
    waiter = park(stack, path(expression))
    index = stack.put(f"/v1/allocation/{RUNNING}/stop").index
    answer = waiter.answer()
    assert answer.body == stack.get(path(expression)).body
    assert answer.json()[0]["ModifyIndex"] == index


def test_the_designs_additions(stack):
    records = load_samples(stack)

    def check(expression, wanted):
        expected = {each["ID"] for each in records if wanted(each)}
        assert expected and set(ids_of(stack.get(path(expression, "namespace=*")))) == expected

    check("JobType == batch", lambda a: a["Job"]["Type"] == "batch")
    check('JobType contains "sys" and JobVersion < 1', lambda a: a["Job"]["Type"] == "system")
    check("ModifyTime >= 1798194395557124278", lambda a: a["ModifyTime"] >= 1798194395557124278)
    check("ModifyTime > 1798194395557124278", lambda a: a["ModifyTime"] > 1798194395557124278)
    check('JobID < "idle"', lambda a: a["JobID"] < "idle")
    check("TaskStates.server.State == running", lambda a: a["Name"].startswith("shop")
          and a["ClientStatus"] == "running")
    check("TaskStates.server.Failed != false", lambda a: "server" not in a["TaskStates"])


def test_a_filter_sees_the_outline_of_a_missing_job(stack):
    stubs = load(stack, sample("allocation-stubs.json"))
    assert set(ids_of(stack.get(path("Job.Type == batch", "namespace=*")))) == {
        each["ID"] for each in stubs if each["JobType"] == "batch"}


@pytest.mark.parametrize("text", ["x' OR '1'='1", '"); DROP SCHEMA allocd CASCADE; --',
                                  "%s $1 \\ %I", "{a,b}", "é"])
def test_a_callers_text_stays_text(stack, text):
    odd = allocation(JobID=text)
    odd["Job"]["Meta"] = {text: "yes"}
    load(stack, [odd, allocation()])
    literal = json.dumps(text, ensure_ascii=False)
    assert ids_of(stack.get(path(f"JobID == {literal}"))) == [odd["ID"]]
    assert ids_of(stack.get(path(f"Job.Meta[{literal}] == yes"))) == [odd["ID"]]


def test_values_that_look_like_separators_are_judged_whole(stack):
    texts = ["a\tb", "a\nb", "-", "", '"', "\\", "7", "null", "é"]
    records = [allocation(Name=text) for text in texts]
    for record in records:
        record["Job"]["Meta"] = {"note": record["Name"]}
    for record in load(stack, records):
        literal = json.dumps(record["Name"], ensure_ascii=False)
        expression = f"Job.Meta.note == {literal} and Name == {literal} and Job.Priority > 0"
        assert ids_of(stack.get(path(expression))) == [record["ID"]]


def test_each_string_that_a_stub_has_is_judged_whole(stack):
    texts = ["Name", "NodeName", "ClientDescription", "DesiredDescription"]
    ids = ["EvalID", "FollowupEvalID", "NextAllocation", "PreemptedByAllocation"]
    values = {name: f'"{name}" : "x", "Name" : 1, "Namespace" : \\, ' for name in texts}
    values |= {name: str(uuid.uuid4()) for name in ids}
    record, _ = load(stack, [allocation(**values), allocation()])
    for name, value in values.items():
        assert ids_of(stack.get(path(f"{name} == {json.dumps(value)}"))) == [record["ID"]], name


def test_an_id_is_compared_as_text(stack):
    wanted = "abcdef00-0000-0000-0000-000000000000"
    _, other = load(stack, [allocation(1, ID=wanted), allocation(2)])
    assert ids_of(stack.get(path(f'ID == "{wanted}"'))) == [wanted]
    assert ids_of(stack.get(path(f'ID != "{wanted}"'))) == [other["ID"]]
    for text in wanted.upper(), wanted.replace("-", ""), wanted + "\\n", "x":
        assert ids_of(stack.get(path(f'ID == "{text}"'))) == []
        assert ids_of(stack.get(path(f'ID != "{text}"'))) == [wanted, other["ID"]]


@pytest.mark.parametrize("expression, lead_in, cause", [
    ('JobID == "x', "failed to create result paginator: failed to read filter expression: ", "1:"),
    ("Nope == 1", "failed to ", "Nope"),
    ("CreateIndex == abc", "failed to read result page: ", "abc"),
    ("(" * 5000 + "JobID == x" + ")" * 5000, "failed to create result paginator", "64 deep"),
], ids=["syntax", "member", "type", "depth"])
def test_a_bad_filter_is_400(stack, expression, lead_in, cause):
    load_samples(stack)
    reply = stack.get(path(expression))
    assert reply.status == 400 and reply.text.startswith(lead_in) and cause in reply.text


@pytest.mark.parametrize("member, value", [
    ("ID", str(uuid.UUID(int=5))),
    ("JobID", "rare"), ("NodeID", str(uuid.UUID(int=5))), ("TaskGroup", "rare"),
    ("ClientStatus", "lost"), ("DesiredStatus", "evict"), ("DeploymentID", str(uuid.UUID(int=5))),
    ("CreateIndex", 5000), ("ModifyIndex", 5000), ("CreateTime", 5), ("ModifyTime", 5)])
def test_a_term_on_a_column_reads_only_the_rows_that_match(stack, member, value):
    rare = {"ModifyIndex": 5000, member: value}
    load(stack, [allocation(**rare), *(allocation(index) for index in range(1, 1000))])
    analyze_allocs(stack)
    assert len(ids_of(stack.get(path(f"{member} == {json.dumps(value)}")))) == 1
    assert 1 <= allocs_read_for_term(stack, member, value) < 10


def test_slow_filters_meet_their_deadline_and_starve_nobody(new_stack):
    stack = new_stack(workers=1).start()
    record, = load(stack, [allocation(PreemptedAllocations=["a"] * 300)])
    endless = "".join(f"any PreemptedAllocations as v{n} {{ " for n in range(5)) \
        + " or ".join(f"v{n} == b" for n in range(5)) + " }" * 5
    in_a_search = "SELECT pid FROM pg_stat_activity WHERE state = 'idle in transaction'" \
                  " AND xact_start < now() - interval '0.2 s'"
    with ThreadPoolExecutor(4) as clients:
        slow = [clients.submit(stack.get, path(endless, f"version={n}"),
                               token=client(stack, READ_DEFAULT).secret) for n in range(4)]
        wait_until(lambda: len(stack.sql(in_a_search)) == 2)
        assert ids_of(stack.get(path("Job.Type == service"))) == [record["ID"]]
        assert stack.put(f"/v1/allocation/{record['ID']}/stop").status == 200
        assert not any(each.done() for each in slow)
        assert all(each.result().status == 400 and "limit of 5 s" in each.result().text
                   for each in slow)


def test_long_conditions_on_columns_starve_nobody(new_stack):
    stack = new_stack(workers=1).start()
    record, = load(stack, [allocation()])
    long = " and ".join(f"JobType != type{n}" for n in range(100))
    tokens = [client(stack, READ_DEFAULT).secret for _ in range(4)]
    with ThreadPoolExecutor(4) as clients:
        with closing(stack.connect()) as locker:
            lock_allocs(locker)
            slow = [clients.submit(stack.get, path(long, f"version={n}"), token=token)
                    for n, token in enumerate(tokens)]
            wait_until(lambda: count_waiting_for_allocs(stack) >= 2)
            for n in range(10):
                assert stack.get(f"/v1/namespaces?version={n}").status == 200
            assert count_waiting_for_allocs(stack) == 2
        assert all(ids_of(each.result()) == [record["ID"]] for each in slow)

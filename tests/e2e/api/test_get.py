"""One allocation, its services, and what holds for every read."""
import gzip
import json

import pytest

from alloc_records import (RUNNING, SHOP, UNKNOWN, allocation, load, load_samples, sample,
                           services_of)

READS = ["/v1/allocations", f"/v1/allocation/{RUNNING}", f"/v1/allocation/{RUNNING}/services"]


def test_a_get_equals_nomads_by_value(stack):
    for record in load_samples(stack):
        reply = stack.get(f"/v1/allocation/{record['ID'].upper()}?namespace=ignored")
        assert reply.json() == record
        assert reply.index == record["ModifyIndex"]


def test_a_missing_allocation_is_404_with_the_lists_index(stack):
    load_samples(stack)
    reply = stack.get(f"/v1/allocation/{UNKNOWN}")
    assert (reply.status, reply.text) == (404, "alloc not found")
    assert reply.headers["Content-Type"] == "text/plain; charset=utf-8"
    assert reply.index == stack.get("/v1/allocations").index
    assert reply.headers["X-Nomad-KnownLeader"] == "true"


def test_services_need_the_exact_namespace(stack):
    load_samples(stack)
    services = load(stack, services_of(SHOP))
    assert stack.get(f"/v1/allocation/{SHOP}/services?namespace=prod").json() == services
    assert stack.get(f"/v1/allocation/{RUNNING}/services").json() == []
    for path in [f"{SHOP}/services", f"{SHOP}/services?namespace=*", f"{UNKNOWN}/services"]:
        reply = stack.get(f"/v1/allocation/{path}")
        assert (reply.status, reply.text, reply.index) == (404, "allocation not found", 0)


def test_a_finished_allocation_has_no_services(stack):
    load_samples(stack)
    finished = load(stack, sample("services.json"))[0]["AllocID"]
    assert stack.get(f"/v1/allocation/{finished}/services?namespace=prod").json() == []


@pytest.mark.parametrize("path", READS)
def test_a_read_is_compact_json_with_nomads_headers(stack, path):
    load_samples(stack)
    reply = stack.get(f"{path}?stale&region=global&unknown=1")
    assert reply.headers["Content-Type"] == "application/json"
    assert reply.headers["Vary"] == "Accept-Encoding"
    assert reply.headers["X-Nomad-KnownLeader"] == "true"
    assert reply.headers["X-Nomad-LastContact"] == "0"
    assert reply.index >= 1
    as_written = json.loads(reply.text, parse_float=lambda text: f"<<{text}>>")
    compact = json.dumps(as_written, separators=(",", ":"), ensure_ascii=False)
    assert reply.text == compact.replace('"<<', "").replace('>>"', "")


@pytest.mark.parametrize("query", ["pretty", "pretty=1", "pretty=false"])
def test_pretty_indents_by_four(stack, query):
    record, = load(stack, [allocation(Name='a "{[,:]}" \\', Extra={"none": {}, "list": [[], 1]})])
    path = f"/v1/allocation/{record['ID']}"
    plain = stack.get(f"{path}?pretty=0")
    assert "\n" not in plain.text
    assert stack.get(f"{path}?{query}").text == json.dumps(plain.json(), indent=4) + "\n"


@pytest.mark.parametrize("path", READS)
def test_gzip_is_sent_to_those_who_ask(stack, path):
    load_samples(stack)
    plain = stack.get(path)
    packed = stack.get(path, headers={"Accept-Encoding": "br, gzip;q=0.5"})
    assert packed.headers["Content-Encoding"] == "gzip"
    assert gzip.decompress(packed.body) == plain.body
    assert stack.get(path, headers={"Accept-Encoding": "gzip;q=0"}).body == plain.body


def test_a_reply_of_many_records_arrives_whole(stack):
    record, = load(stack, [allocation(Extra="é" * 3_000_000)])
    assert stack.get(f"/v1/allocation/{record['ID']}").json() == record


def test_the_stock_cli_shows_an_allocation(stack, nomad):
    for record in load_samples(stack):
        shown = nomad("alloc", "status", "-namespace", record["Namespace"], record["ID"][:8])
        assert shown.returncode == 0, shown.stderr
        assert record["ID"] in shown.stdout and record["Name"] in shown.stdout
    assert "Task started by client" in nomad("alloc", "status", "5a88a1f5").stdout


def test_the_view_shows_what_was_loaded(stack):
    records = load_samples(stack)
    assert stack.sql("SELECT id::text, job_id, client_status FROM allocd.allocations ORDER BY 1") \
        == sorted((each["ID"], each["JobID"], each["ClientStatus"]) for each in records)
    assert stack.sql("SELECT (created_at AT TIME ZONE 'UTC')::text, a IS NULL"
                     "  FROM allocd.allocations AS a WHERE id = %s", RUNNING) \
        == [("2026-12-25 10:20:59.462992", False)]

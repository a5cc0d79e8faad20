"""Partitions come and go without failing or holding up a write. No worker runs here."""
from contextlib import closing
from datetime import timedelta

import pytest

from alloc_records import allocation
from durations import HOUR, SECOND
from postgres_servers import Site
from private_schema.allocs import amend_allocs, insert_allocs
from private_schema.history import (age_history, count_stored_states, history_partitions,
                                    partition_span, plant_long_history, prune_history,
                                    replace_history_partitions, set_horizon, tend_partitions)
from sql_cookbook import buffers_touched, cookbook


@pytest.fixture(scope="module")
def server():
    with Site() as site:
        yield site.primary()


@pytest.fixture
def db(server):
    """A database of its own, with one allocation."""
    server.sql("CREATE DATABASE scratch TEMPLATE allocd", database="postgres")
    database = server.database("scratch")
    insert_allocs(database, [allocation()])
    yield database
    server.sql("DROP DATABASE scratch (FORCE)", database="postgres")


def count_states(db):
    return db.sql("SELECT count(*) FROM allocd.allocation_history")[0][0]


def prune_all(db, retention=90 * 24 * HOUR):
    while prune_history(db, retention):
        pass


@pytest.mark.parametrize("days", [[], [-400], [-400, 3], [-400, -7, 400]])
def test_a_write_makes_a_missing_partition_even_beside_an_open_query(db, days):
    replace_history_partitions(db, *days)
    with closing(db.connect()) as reader, closing(db.connect()) as writer:
        count_states(reader)
        writer.sql("SET lock_timeout = '1ms'")
        amend_allocs(writer, ClientStatus="failed")
        writer.commit()
    assert count_states(db) == 2


def test_the_next_partition_is_made_ahead(db):
    replace_history_partitions(db, -6.99)
    tend_partitions(db)
    assert len(history_partitions(db)) == 2


def test_retention_is_exact_at_once_and_drops_a_partition_when_no_query_has_it(db):
    replace_history_partitions(db, -100, -91, 0)
    for description in "ab":
        amend_allocs(db, ClientDescription=description)
    age_history(db, 89)
    amend_allocs(db, ClientDescription="c")
    age_history(db, 2)
    oldest, straddling, *rest = history_partitions(db)
    prune_all(db)
    assert (count_states(db), count_stored_states(db)) == (2, 4)

    with closing(db.connect()) as reader:
        count_states(reader)
        tend_partitions(db)
        assert oldest in history_partitions(db)
    tend_partitions(db)
    assert history_partitions(db) == [straddling, *rest]

    prune_all(db, 80 * 24 * HOUR)
    tend_partitions(db)
    assert history_partitions(db) == rest
    assert (count_states(db), count_stored_states(db)) == (2, 2)


def test_after_a_cut_in_retention_a_wide_partition_is_emptied_in_steps(db):
    insert_allocs(db, [allocation() for _ in range(399)])
    for description in "abc":
        amend_allocs(db, ClientDescription=description)
    age_history(db, 1)
    before = history_partitions(db)
    prune_all(db, SECOND)
    assert (count_states(db), count_stored_states(db)) == (400, 1600)
    assert tend_partitions(db) == 2
    assert (history_partitions(db), count_stored_states(db)) == (before, 400)


def test_a_horizon_that_a_wrong_clock_left_in_the_future_comes_back(db):
    set_horizon(db, "1 year")
    amend_allocs(db, ClientStatus="failed")
    prune_all(db)
    assert count_states(db) == 2


def test_the_number_of_partitions_is_modest_for_any_retention(db):
    assert partition_span(db, "1 second") == timedelta(minutes=1)
    assert partition_span(db, "8 days") == timedelta(days=1)
    assert partition_span(db, "290 years") == timedelta(days=7)
    replace_history_partitions(db, -4010, -4000)
    assert partition_span(db, "290 years") > timedelta(days=999)
    assert partition_span(db, "80 days") == timedelta(days=10)


def test_a_moment_a_job_and_a_node_are_found_by_index(db):
    plant_long_history(db, 4000, 30)
    everything = buffers_touched(db, "SELECT count(name) FROM allocd.allocation_history")
    for source in ("allocations_at(now() - interval '9 days')",
                   "allocation_history WHERE job_id = 'job7'",
                   "allocation_history WHERE node_id = md5('7')::uuid"):
        assert buffers_touched(db, f"SELECT count(name) FROM allocd.{source}") < everything / 4
    chart = cookbook()["CPU and memory reserved by namespace over time"]
    assert buffers_touched(db, chart.replace("(0, 24)", "(0, 720)")) < 720 * 50

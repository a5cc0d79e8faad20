"""How many rows PostgreSQL reads, and its statistics."""
import json

from private_schema.queries import first


def lock_services_for_vacuum(connection):
    """The lock that autovacuum takes: it stops another ANALYZE, and no read or write."""
    connection.sql("LOCK state.services IN SHARE UPDATE EXCLUSIVE MODE")


def analyze_allocs(db):
    db.sql("ANALYZE state.allocs")


def estimated_allocs(db):
    return first(db, "SELECT reltuples FROM pg_class WHERE oid = 'state.allocs'::regclass")


def allocs_read_by(db, call, *params):
    return first(db, f"""SELECT count(*) FROM {call};
                         SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables
                          WHERE relname = 'allocs'""", *params)


def create_index_range(low=0, high=2 ** 63 - 1, backwards=False):
    return (False, backwards, low, "00000000-0000-0000-0000-000000000000",
            high, "ffffffff-ffff-ffff-ffff-ffffffffffff", False)


def allocs_read_for_page(db, namespaces, start, size, backwards):
    """The rows that PostgreSQL reads for a page that starts at that CreateIndex."""
    keys = (create_index_range(high=start, backwards=True) if backwards
            else create_index_range(low=start))
    return allocs_read_by(db, "api.alloc_list(%s, %s, NULL, %s)", keys, namespaces, size)


def allocs_read_for_term(db, member, value):
    """The rows that PostgreSQL reads for the filter `member == value`."""
    return allocs_read_by(db, "api.alloc_list(%s, '{default}', %s, NULL)", create_index_range(),
                          json.dumps({"member": member, "is": "=", "value": str(value)}))


def allocs_read_to_follow_order(db, seen, most=10000):
    """The rows that PostgreSQL reads for a worker whose order of allocations is of that index."""
    return allocs_read_by(db, "api.alloc_order_since(%s, %s)", seen, most)


def grow_busy_tables(db, rows):
    """Adds that many copies of the only allocation, and as many evaluations and changes."""
    db.sql("""
        INSERT INTO state.allocs (document, job_type, job_version, imported)
        SELECT document || jsonb_build_object('ID', gen_random_uuid(), 'JobID', 'other',
                                              'NodeID', ''), 'service', 0, true
          FROM state.allocs, generate_series(1, %s);
        INSERT INTO state.evals (document)
        SELECT jsonb_build_object('ID', gen_random_uuid(), 'Namespace', 'default', 'JobID', 'other',
                                  'Status', 'complete')
          FROM generate_series(1, %s);
        INSERT INTO state.changes SELECT 1, '{}' FROM generate_series(1, %s)""", rows, rows, rows)


def frequent_calls(node, alloc):
    """What workers call most often, each ready to follow FROM."""
    stops = json.dumps([{"AllocID": alloc, "Namespace": "default", "Action": "stop",
                         "Source": "test"}])
    reports = json.dumps([{"ID": alloc, "NodeID": node, "ClientStatus": "running"}])
    return [f"api.access_facts(NULL, 'alloc', '{alloc}', true)",
            f"api.allocs_get(ARRAY['{alloc}'::uuid])",
            "api.job_copies_get(ARRAY[1])",
            f"api.alloc_stubs(ARRAY['{alloc}'::uuid], true, false, false)",
            f"api.allocs_stop('{stops}')",
            "api.changes_since((SELECT last_index - 1 FROM state.counter))",
            "api.evals_wake(0)",
            "api.evals_claim(false)",
            f"api.node_watch('{node}')",
            f"api.node_batch('{node}', ARRAY['{alloc}'::uuid])",
            f"api.nodes_report('{reports}')"]

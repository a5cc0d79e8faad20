"""Nodes, their heartbeats and their agents' calls."""
from durations import SECOND
from private_schema.faults import failing
from private_schema.queries import first


def count_blocked_node_calls(db):
    return first(db, "SELECT count(*) FROM pg_stat_activity"
                     " WHERE wait_event_type = 'Lock' AND query ~ 'api.node_'")


def node_address(db):
    """Of the only node. No route tells it."""
    [(address,)] = db.sql("SELECT address FROM state.nodes")
    return address


def expire_heartbeat(db, node_id, after="0 s"):
    db.sql("UPDATE state.heartbeats SET expires_at = now() + %s::interval WHERE node_id = %s",
           after, node_id)


def never_expire_heartbeat(db, node_id):
    db.sql("UPDATE state.heartbeats SET expires_at = 'infinity' WHERE node_id = %s", node_id)


def make_nodes_steady(db):
    """Ends the time for which a node that has just returned may start no replacement."""
    db.sql("UPDATE state.heartbeats SET unsteady_until = now()")


def mark_nodes_down(db):
    db.sql("""UPDATE state.nodes SET document = document || '{"Status": "down"}'""")


def send_heartbeat(db, node_id):
    db.sql("SELECT api.node_heartbeat(%s, %s)", node_id, 1000 * SECOND)


def ask_to_start(db, node_id, alloc_id):
    db.sql("SELECT api.node_start(%s, %s, 0)", node_id, alloc_id)


def forget_jobs_and_allocs(db):
    """Leaves the database as a backup from before them would."""
    db.sql("DELETE FROM state.jobs; DELETE FROM state.allocs; DELETE FROM state.removals")


def forget_nodes(db):
    """Leaves the database as a backup from before them would."""
    db.sql("DELETE FROM state.nodes; DELETE FROM state.removals")


def outlast_nodes_and_collected_allocs(db):
    """Deletes them as their retention would."""
    db.sql("DELETE FROM state.nodes; DELETE FROM state.collected_allocs")


def count_removals(db):
    """The orders to delete an allocation's files that no agent has confirmed."""
    return first(db, "SELECT count(*) FROM state.removals")


def failing_node_watches(db):
    return failing(db, "api.node_watch", "true")


def failing_node_fetches(db, job):
    return failing(db, "api.node_batch",
                   f"ids && ARRAY(SELECT id FROM state.allocs WHERE job_id = '{job}')")


def failing_node_reports(db, job):
    return failing(db, "state.with_report", f"document->>'JobID' = '{job}'")


def refusing_reported_services(db):
    return failing(db, "state.with_report", "report @? '$.Services[*].ID'", status=400)

"""Nodes, their heartbeats and their agents' calls."""
import json

from durations import SECOND
from private_schema.faults import failing
from private_schema.queries import first


def count_blocked_node_calls(db):
    return first(db, "SELECT count(*) FROM pg_stat_activity"
                     " WHERE wait_event_type = 'Lock' AND query ~ 'api.nodes?_'")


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
    """As a worker does, which goes on to begin the return of a node that is down."""
    db.sql("SELECT api.nodes_mark(api.nodes_heartbeat(ARRAY[%s::uuid], %s))",
           node_id, 1000 * SECOND)


def ask_to_start(db, node_id, alloc_id):
    db.sql("SELECT api.nodes_start(ARRAY[%s::uuid], ARRAY[%s::uuid], 0)", node_id, alloc_id)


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
    return failing(db, "state.news_in",
                   f"""EXISTS (SELECT FROM state.allocs
                                WHERE job_id = '{job}' AND strpos(updates::text, id::text) > 0)""")


def refusing_reported_services(db):
    return failing(db, "state.news_in", "updates @? '$[*].Services[*].ID'", status=400)


def settling_by_hand(db):
    """Keeps the workers from losing allocations and giving them back, as if they had crashed."""
    return failing(db, "api.nodes_settle", "current_setting('application_name') = 'allocd serve'",
                   status=503)


def take_settling_step(db):
    db.sql("SELECT api.nodes_settle()")


def is_settling(db):
    """Whether a node is yet to lose its allocations, or to get them back."""
    return first(db, "SELECT EXISTS (SELECT FROM state.unsettled_nodes)")


def is_returning(db, node_id):
    return first(db, "SELECT EXISTS (SELECT FROM state.unsettled_nodes"
                     " WHERE node_id = %s AND is_returning)", node_id)


def last_search(db):
    """When a worker last searched for silent nodes, or heard a heartbeat."""
    return first(db, "SELECT looked_at FROM state.heartbeat_watch")


def heartbeat_expiry(db, node_id):
    return first(db, "SELECT expires_at FROM state.heartbeats WHERE node_id = %s", node_id)


def plant_outage(db, time_left):
    """As if nothing had been heard for an hour. `time_left` has, by a node's id, what was left of
    its TTL when that began."""
    db.sql("""UPDATE state.heartbeat_watch SET looked_at = now() - interval '1 h';
              UPDATE state.heartbeats SET expires_at = now() - interval '1 h' + value::interval
                FROM jsonb_each_text(%s) WHERE node_id = key::uuid""", json.dumps(time_left))


def copy_node(db, node_id, count):
    """Adds nodes like that one, whose heartbeats have expired."""
    db.sql("""WITH copies AS (
                  INSERT INTO state.nodes (document, secret_digest, sealed_secret)
                  SELECT document || jsonb_build_object('ID', gen_random_uuid()), int4send(n), ''
                    FROM state.nodes, generate_series(1, %s) AS n WHERE id = %s RETURNING id)
              INSERT INTO state.heartbeats SELECT id, '-infinity' FROM copies""", count, node_id)

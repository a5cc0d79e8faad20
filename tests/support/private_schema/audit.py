"""The audit trail."""
import json

from private_schema.queries import first


def plant_audit(db, allowed=True, count=1, **members):
    db.sql("SELECT count(api.audit(%s, %s, %s)) FROM generate_series(1, %s)",
           json.dumps({"Source": "test", "Action": "exec", **members}), allowed,
           "ok" if allowed else "no", count)


def rewind_audit_ring(db):
    """The next anonymous refusal displaces the only row."""
    db.sql("SELECT setval('state.audit_ring', ring_slot, false) FROM state.audit")


def count_audit_transactions(db, job_pattern):
    return first(db, "SELECT count(DISTINCT xmin::text) FROM state.audit WHERE job_id LIKE %s",
                 job_pattern)

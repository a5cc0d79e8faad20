"""Filling a database with very many allocations and their history, faster than any caller could."""
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

# The columns in which copy number `k` of a row differs from the original `o`. It is in a job and
# on a node of its own, and `span` places it after the copies before it.
NAMES = {"job_id": "replace(o.job_id, 'job-', 'job' || k || '-')",
         "name": "replace(o.name, 'job-', 'job' || k || '-')"}
MEMBERS = """o.document || jsonb_build_object(
    'ID', {id}, 'JobID', {job_id}, 'Name', {name}, 'NodeID', {node_id},
    'EvalID', md5(o.document->>'EvalID' || k)::uuid,
    'CreateIndex', (o.document->'CreateIndex')::bigint + k * span)"""
ALLOC = {**NAMES, "id": "md5(o.id::text || k)::uuid", "node_id": "md5(o.node_id || k)::uuid::text"}
ALLOC |= {"document": MEMBERS.format(**ALLOC), "eval_id": "md5(o.eval_id || k)::uuid::text",
          "stub": f"state.stub({MEMBERS.format(**ALLOC)}, o.job_type, o.job_version)",
          "create_index": "o.create_index + k * span", "job_copy": "o.job_copy + k * span",
          "state_id": "o.state_id + k * span"}
STATE = {**NAMES, "id": "md5(o.alloc_id::text || k)::uuid",
         "node_id": "md5(o.node_id::text || k)::uuid"}
STATE |= {"document": f"CASE WHEN o.is_keyframe THEN {MEMBERS.format(**STATE)} ELSE o.document END",
          "alloc_id": STATE["id"], "id": "o.id + k * span"}
JOB = {"id": "o.id + k * span", "digest": "sha256(o.digest || int4send(k))",
       "document": """o.document || jsonb_build_object(
           'ID', replace(o.document->>'ID', 'job-', 'job' || k || '-'),
           'Name', replace(o.document->>'Name', 'job-', 'job' || k || '-'))"""}
SPAN = 10_000_000


def task_states(state, *events):
    task = {"State": state, "Failed": False, "Restarts": 0, "StartedAt": None, "FinishedAt": None,
            "Events": [{"Type": kind, "DisplayMessage": kind, "Details": {},
                        "Time": 10 ** 18 + place} for place, kind in enumerate(events)]}
    return {"app": task, "sidecar": task}


def give_ten_states(db):
    """Each allocation starts, becomes healthy, and is then updated in place, as by any writer."""
    changes = [{"TaskStates": task_states("pending", "Received")},
               {"TaskStates": task_states("pending", "Received", "Task Setup")},
               {"TaskStates": task_states("running", "Received", "Task Setup", "Started"),
                "ClientStatus": "running", "ClientDescription": "Tasks are running"},
               {"DeploymentStatus": {"Healthy": True, "Canary": False}}]
    changes += [{"AllocModifyIndex": SPAN - number} for number in range(9 - len(changes), 0, -1)]
    ids = [id for id, in db.sql("SELECT id::text FROM state.allocs ORDER BY create_index, id")]
    with closing(db.connect()) as connection:
        for change in changes:
            for start in range(0, len(ids), 200):
                connection.sql("UPDATE state.allocs SET document = document || %s"
                               " WHERE id = ANY (%s::uuid[])",
                               json.dumps(change), ids[start:start + 200])
                connection.commit()


def multiply_rows(db, table, changed, times):
    """Without triggers, and with the indexes built afterwards."""
    with closing(db.connect()) as connection:
        sql = connection.sql
        sql("SET session_replication_role = replica; SET jit = off;"
            " SET maintenance_work_mem = '1GB'")
        columns = [name for name, in sql("""SELECT attname FROM pg_attribute
                                             WHERE attrelid = %s::regclass AND attnum > 0
                                               AND NOT attisdropped
                                               AND attgenerated = ''""", table)]
        indexes = sql("""SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid)
                           FROM pg_index
                          WHERE indrelid = %s::regclass AND NOT indisunique""", table)
        for name, _ in indexes:
            sql(f"DROP INDEX {name}")
        sql(f"""CREATE TEMPORARY TABLE originals
                  (LIKE {table} INCLUDING COMPRESSION INCLUDING STORAGE)
                  WITH (toast_tuple_target = 8160);
                INSERT INTO originals TABLE {table}""")
        for copy in range(1, times):
            sql(f"""INSERT INTO {table} ({", ".join(columns)}) OVERRIDING SYSTEM VALUE
                    SELECT {", ".join(changed.get(name, f"o.{name}") for name in columns)}
                      FROM originals AS o, (SELECT {copy}, {SPAN}::bigint) AS copy (k, span)""")
        for _, definition in indexes:
            sql(definition.replace(" ON ONLY ", " ON "))
        connection.commit()


def multiply_allocations(db, times):
    """Copies each allocation with its job and its history, but not its task events. The jobs'
    names must begin with `job-`."""
    with ThreadPoolExecutor(2) as pool:
        for done in [pool.submit(multiply_rows, db, table, changed, times) for table, changed in (
                ("state.alloc_history", STATE), ("state.job_variants", JOB),
                ("state.allocs", ALLOC))]:
            done.result()
    db.sql("""SELECT setval('state.state_ids', max(state_id)),
                     setval(pg_get_serial_sequence('state.job_variants', 'id'), max(job_copy)),
                     state.write_index(max(create_index)) FROM state.allocs""")


def sample_stubs(db, count, newest=False):
    """What a benchmark needs of the newest allocations, or else of random ones."""
    return [dict(zip(("ID", "JobID", "CreateIndex"), row)) for row in db.sql(
        f"""SELECT id::text, job_id, create_index FROM state.allocs
             ORDER BY {"create_index DESC" if newest else "id"} LIMIT %s""", count)]

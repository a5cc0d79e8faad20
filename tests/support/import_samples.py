"""Records that real Nomad gave, and the means to import variations of them."""
import json
import subprocess
import uuid

from alloc_records import sample
from stack import BINARY, clean_environment

ALLOCS = sample("allocations.json")
STUBS = sample("allocation-stubs.json")
ALLOC = ALLOCS[0]
ID = ALLOC["ID"]
SERVICES = [{**service, "AllocID": ID, "Namespace": ALLOC["Namespace"]}
            for service in sample("services.json")]
STUB = next(stub for stub in STUBS if stub["ID"] == ID)


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def import_text(stack, text):
    done = stack.run("import", "-", input=text.encode())
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout.decode().removeprefix("standard input: ").rstrip()


def get_alloc(stack, alloc_id=ID):
    reply = stack.get(f"/v1/allocation/{alloc_id}")
    assert reply.status == 200, reply.text
    return reply.json()


def listed(stack, query=""):
    return by_id(stack.get(f"/v1/allocations?namespace=*{query}").json())


def without(record, *names):
    return {name: value for name, value in record.items() if name not in names}


def stream_event(subject, topic="Allocation", kind="AllocationUpdated"):
    return {"Index": 1, "Events": [
        {"Topic": topic, "Type": kind, "Payload": {topic: without(subject, "Job")}}]}


def at(index, record, **changes):
    return {**record, "ModifyIndex": index, **changes}


def many(count):
    return [{**ALLOC, "ID": str(uuid.UUID(int=n + 1))} for n in range(count)]


def by_id(records):
    return {record["ID"]: record for record in records}


def start_import(stack, env=None, **options):
    return subprocess.Popen([BINARY, "import", "-"],
                            env={**clean_environment(), **stack.env, **(env or {})},
                            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)

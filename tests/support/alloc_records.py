"""Allocations for tests to load."""
import json
import random
import uuid

from stack import SAMPLES

RUNNING = "5a88a1f5-30b5-3681-62a5-4b421dfad196"  # job idle, in default
SHOP = "e5a1135e-ff08-954a-8ed1-3def5a08cd4c"     # job shop, in prod, running
UNKNOWN = "00000000-0000-0000-0000-000000000001"

ids = random.Random(7)


def sample(name):
    return json.loads((SAMPLES / name).read_text())


def new_id():
    return str(uuid.UUID(int=ids.getrandbits(128)))


def allocation(index=10, **members):
    """A small whole allocation."""
    job = members.get("JobID", "web")
    return {"ID": new_id(), "Namespace": "default", "JobID": job, "TaskGroup": "g",
            "Name": f"{job}.g[0]", "ClientStatus": "running", "DesiredStatus": "run",
            "CreateIndex": index, "ModifyIndex": index, "AllocModifyIndex": index,
            "Job": {"ID": job, "Type": "service", "Priority": 50, "Version": 0, "ModifyIndex": 1,
                    "TaskGroups": [{"Name": members.get("TaskGroup", "g")}]},
            "Metrics": {},
            **members}


def services_of(alloc_id):
    """The sample registrations, moved to another allocation in prod."""
    text = (SAMPLES / "services.json").read_text()
    return json.loads(text.replace(json.loads(text)[0]["AllocID"], alloc_id))


def load(stack, records):
    done = stack.run("import", "-", input=json.dumps(records))
    assert done.returncode == 0, done.stderr
    return records


def load_samples(stack):
    return load(stack, sample("allocations.json"))

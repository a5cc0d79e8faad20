"""The database refuses no record that has passed the command's checks. If it did, the steps before
that record's would stay, and a bad file would have changed something."""
import base64
import random

from alloc_records import SHOP, load, new_id, sample, services_of
from import_samples import listed
from private_schema.ingest import drop

NUMBERS = {"AllocationTime", "CPU", "CpuShares", "CreateTime", "DiskMB", "ExitCode", "MBits",
           "MemoryMB", "MemoryMaxMB", "ModifyTime", "Priority", "Signal", "SubmitTime", "Time",
           "To", "Value"}
TIMES = {"FinishedAt", "LastRestart", "StartedAt", "Timestamp"}
KEYS = {"ClientStatus", "DesiredStatus", "JobID", "TaskGroup", "ServiceName"}
TEXTS = {"ClientDescription", "DisplayMessage", "Name", "NodeName", "State", "Type"}


def noise(size, seed=0):
    """Text that does not compress."""
    return base64.b64encode(random.Random(seed).randbytes(size))[:size].decode()


def with_values(value, names, extreme):
    if isinstance(value, list):
        return [with_values(item, names, extreme) for item in value]
    if not isinstance(value, dict):
        return value
    return {name: extreme if name in names and (extreme is None or type(inner) is type(extreme))
            else with_values(inner, names, extreme) for name, inner in value.items()}


def extreme_records():
    whole = next(each for each in sample("allocations.json") if each["ID"] == SHOP)
    old = {name: value for name, value in whole.items() if name != "AllocatedResources"}
    changes = [*((NUMBERS, number) for number in (2**63 - 1, 2**63 - 600, -2**63, -1, 0, None)),
               *((TIMES, time) for time in ("0001-01-01T00:00:00+23:59", "2000-02-29T00:00:00Z",
                                            "9999-12-31T23:59:59.9999999999999-23:59", None)),
               (KEYS, noise(2048)), (TEXTS, noise(9000)), (KEYS | TEXTS, "\0"),
               (KEYS | TEXTS, None)]
    yield from (with_values(record, *change) for record in (whole, old) for change in changes)

    state = next(iter(whole["TaskStates"].values()))
    wide = "".join(chr(0x10000 + random.Random(n).randrange(0xffff)) for n in range(3000))
    yield {**whole, "TaskStates": {wide: state, wide + "2": state, "": {"Restarts": 2**64 - 1}}}
    yield {**whole, "Namespace": noise(200).replace("+", "").replace("/", "")[:128],
           "JobID": noise(2048), "TaskGroup": noise(2048, 1), "Name": noise(9000, 2)}
    yield {**whole, "AllocModifyIndex": 2**64 - 1, "Job": {"Version": 2**62}, "Extra": 1.7e308}


def test_records_at_the_limits_are_added_updated_and_removed(stack):
    records = [{**record, "ID": new_id()} for record in extreme_records()]
    service = {**services_of(SHOP)[0], "ID": noise(2048), "ServiceName": noise(2048, 1),
               "Namespace": records[-2]["Namespace"]}

    def at(*indexes):
        """Each allocation has another's values at each index."""
        return [{**records[(n + index) % len(records)], "ID": record["ID"], "ModifyIndex": index}
                for index in indexes for n, record in enumerate(records)]

    load(stack, [*at(1002), service])
    load(stack, at(1001, 1003, 1004))
    assert {stub["ModifyIndex"] for stub in listed(stack).values()} == {1004}
    assert len(listed(stack)) == len(records)
    drop(stack, *records)
    assert not listed(stack)

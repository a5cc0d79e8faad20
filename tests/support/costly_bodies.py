"""Request bodies that take the most memory for their size: those to refuse, and those to serve."""
import json

from alloc_records import new_id
from fake_node import add_node
from job_runs import register
from job_specs import group, job, task
from polling import wait_until

MIB = 1 << 20
TRANSITIONS = "/v1/allocations/desired-transition"
VALIDATE = "/v1/validate/job"


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def repeated(item, size, member="x"):
    """An object of at most that size, whose one member is a list of the item."""
    return f'{{"{member}":[' + ",".join([item] * ((size - 32) // (len(item) + 1))) + "]}"


def crowds(size):
    """Bodies with as many values as fit, by name."""
    return {"empty objects": repeated("{}", size), "empty arrays": repeated("[]", size),
            "nested arrays": repeated("[" * 60 + "]" * 60, size), "numbers": repeated("1.5", size),
            "strings": repeated('""', size),
            "keys": "{" + ",".join(f'"{key:06x}":0' for key in range(size // 12)) + "}"}


def swelling_jobs():
    """Jobs within 1 MiB that their defaults would make hundreds of times as large, by name."""
    def of(groups, **members):
        return compact({"Job": {"ID": "j", "TaskGroups": groups, **members}})

    ballast = {"Unknown": {"Meta": [{}] * 10_000}}
    return {
        "empty tasks": of([{"Tasks": [{}] * 256}] * 256),
        "empty constraints": of([{"Tasks": [{"Constraints": [{}] * 180}] * 256}]),
        "an inherited block": of([{}] * 256, Update=ballast),
        "a block that tasks inherit": of([{"RestartPolicy": ballast, "Tasks": [{}] * 256}]),
        "a name in every check": of([{"Services": [{"Checks": [{}] * 256}] * 4}],
                                    Name="n" * 500_000),
        "placeholders": of([{"Name": "${TASK}" * 500, "Tasks": [
            {"Name": "t" * 500, "Services": [{"Name": "${JOB}" * 500}]}]}],
            Name="${TASKGROUP}" * 9)}


def largest_jobs():
    """Just under 1 MiB, each with as much source beside it as the CLI would send, by name."""
    def submitted(spec):
        assert 0.9 * MIB < len(compact(spec)) < MIB, len(compact(spec))
        return compact({"Job": spec,
                        "Submission": {"Format": "hcl2", "Source": "a && b\n" * 150_000}})

    def tasks():
        return [task("#" * 900, name=f"t{number}") for number in range(250)]

    return {"one value": submitted(job(Meta={"a": "x" * (MIB - 2000)})),
            "many values": submitted(job(Meta={f"k{key:05x}": "v" for key in range(80_000)})),
            "many tasks": submitted(job(*(group(*tasks(), name=f"g{n}") for n in range(4))))}


def policy(rules):
    return compact({"Name": "large", "Rules": rules})


def largest_policy():
    return policy("".join(f'namespace "{n:05}" {{ policy = "write" }}\n' for n in range(26_500)))


def most_transitions(ids):
    return compact({
        "Allocs": {each: {"Migrate": True, "Reschedule": None, "ForceReschedule": None,
                          "NoShutdownDelay": None} for each in ids},
        "Evals": [{"ID": new_id(), "Namespace": "default", "JobID": "web", "Priority": 50,
                   "Type": "service", "TriggeredBy": "node-drain", "Status": "complete",
                   "CreateIndex": 0, "ModifyIndex": 0, "CreateTime": 1, "ModifyTime": 1}
                  for _ in ids]})


def most_updates(stack):
    """A node, and its report on 500 allocations, each with a full list of events."""
    node = add_node(stack, memory=10_000)
    register(stack, job(group(Count=500)))
    ids = wait_until(lambda: len(found := stack.sql(
        "SELECT id::text FROM allocd.allocations WHERE node_id = %s", node.id)) == 500 and found)
    event = {"Type": "Terminated", "Time": 1, "DisplayMessage": "Exit Code: 1", "ExitCode": 1,
             "Details": {"exit_code": "1", "signal": "0", "oom_killed": "false"}}
    return node, compact({"Allocs": [{"ID": each, "ClientStatus": "running", "TaskStates": {
        "t": {"State": "running", "Events": [event] * 10}}} for each, in ids]})

"""An evaluation's relatives, and the allocations of what is unknown."""
from acl_records import client, may
from alloc_records import UNKNOWN, allocation, load, new_id
from private_schema.scheduling import insert_evals
from replies import ids_of, ok


def related(stack, eval_id):
    return ok(stack.get(f"/v1/evaluation/{eval_id}?related=true")).json().get("RelatedEvals")


def test_related_evaluations_are_those_that_its_links_reach_nearest_first(stack):
    first, its_blocked, second, blocked, alone, foreign = (new_id() for _ in range(6))
    insert_evals(stack, {"ID": first, "BlockedEval": its_blocked, "PreviousEval": UNKNOWN},
                 {"ID": its_blocked, "PreviousEval": first, "QueuedAllocations": {"g": 1}},
                 {"ID": second, "PreviousEval": first, "BlockedEval": blocked},
                 {"ID": blocked, "PreviousEval": second}, {"ID": alone, "NextEval": foreign},
                 {"ID": foreign, "Namespace": "prod"})

    assert [each["ID"] for each in related(stack, second)] == [first, blocked, its_blocked]
    assert related(stack, alone) is None
    plain = ok(stack.get(f"/v1/evaluation/{its_blocked}")).json()
    assert "RelatedEvals" not in plain
    assert related(stack, first) == [{
        "BlockedEval": "", "DeploymentID": "", "NextEval": "", "NodeID": "", "Priority": 0,
        "StatusDescription": "", "TriggeredBy": "", "Type": "", "WaitUntil": None,
        **{name: value for name, value in plain.items() if name != "QueuedAllocations"}}]


def test_an_unknown_evaluation_or_node_has_no_allocations(stack):
    load(stack, [allocation(EvalID=new_id(), NodeID=new_id())])
    reader = client(stack, may("default", "read-job"), 'node { policy = "read" }').secret
    for path in f"evaluation/{UNKNOWN}", f"node/{UNKNOWN}", "node/no-id", "job/absent":
        for token in stack.token, reader:
            reply = ok(stack.get(f"/v1/{path}/allocations", token=token))
            assert reply.json() == [] and reply.index
        assert stack.get(f"/v1/{path}/allocations", token=None).status == 403


def test_allocations_are_found_without_their_evaluation_by_those_who_may_read_them(stack):
    [alloc] = load(stack, [allocation(EvalID=UNKNOWN, Namespace="prod")])
    path = f"/v1/evaluation/{UNKNOWN}/allocations"
    insider, outsider = (client(stack, may(name, "read-job")).secret
                         for name in ("prod", "default"))
    assert ids_of(stack.get(path)) == [alloc["ID"]]
    assert ids_of(stack.get(f"{path}?namespace=prod", token=insider)) == [alloc["ID"]]
    for namespace in "prod", "default", "*":
        assert ids_of(stack.get(f"{path}?namespace={namespace}", token=outsider)) == []

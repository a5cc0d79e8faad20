"""Every command of the stock CLI either works, or says what allocd does not support.

Left out are those that never ask Nomad, or that start something else: agent, config, fmt, setup,
tls, ui, version, each `init`, and the `operator` commands that only read or make local files.
"""
import shlex
from concurrent.futures import ThreadPoolExecutor

from acl_records import new_token, put_namespace, put_policy
from job_runs import await_output, register, run
from job_specs import group, job, task
from replies import ok

# A line is a command, `|`, and a part of what it prints. One that starts with + needs Nomad 1.11.
WORKING = """
acl policy apply written policy.hcl | Successfully
acl policy delete doomed | Successfully
acl policy info readers | namespace
acl policy list | readers
+ acl policy self | management
acl token create -policy readers -ttl 1h -global | Secret ID
acl token delete {doomed_token} | deleted
acl token info {token} | readers
acl token list | {token}
acl token self | management
acl token update -name renamed {token} | renamed
alloc checks {alloc} | Status of 0
alloc exec -i=false {alloc} echo inside | inside
alloc fs {alloc} | alloc/
alloc logs {alloc} | ready
alloc signal -s SIGCONT {alloc} |
alloc status -verbose -stats {alloc} | Recent Events
eval list -job web -status complete | {eval}
eval status -verbose {eval} | job-register
eval status -monitor {eval} | finished
exec -i=false -job web echo inside | inside
job allocs -all web | {alloc}
job deployments -all web | No deployments
job deployments -latest web | No deployment
job dispatch -detach -idempotency-token once parent | parent/dispatch-
job inspect web | raw_exec
job run -detach -preserve-counts -policy-override idle.hcl | Evaluation ID
+ job start -detach stopped |
job status | web
job status -evals -all-allocs web | {alloc}
job status parent | Parameterized Job
job status {child} | {child}
job stop -detach -purge doomed |
job validate idle.hcl | successful
namespace apply -description words made | Successfully
namespace delete doomed | Successfully
namespace inspect pro | prod
namespace list | prod
namespace status pro | prod
node status -os -allocs | ready
node status -verbose -stats {node} | {alloc}
operator api -X GET /v1/jobs | web
operator metrics -format prometheus | allocd_
operator root keyring list | active
run -detach idle.hcl | Evaluation ID
service info db | {alloc}
service list | db
+ start -detach also-stopped |
status {alloc} | Recent Events
status {eval} | job-register
status {node} | ready
status web | {alloc}
stop -detach parent-to-stop |
var get -item k kept | kept-value
var list | kept
var purge doomed | Successfully
var put written k=v | written
"""

# These disturb what the others look at, and so run after them, in order.
WORKING_LAST = """
+ job inspect -hcl idle | driver = "raw_exec"
alloc restart {alloc} |
alloc stop -detach {alloc} |
operator root keyring rotate {now} | active
system gc |
"""

# allocd has the route, and gives Nomad's own refusal.
FAILING = """
acl bootstrap | bootstrap already done
job periodic force web | job
job promote web | has no deployment
operator root keyring remove {uuid} | key
"""

UNSUPPORTED = """
acl auth-method create -name m -type JWT -max-token-ttl 1h -token-locality local -config {{}} | auth
acl auth-method delete m | auth methods
acl auth-method info m | auth methods
acl auth-method list | auth methods
acl auth-method update -type JWT m | auth methods
acl binding-rule create -auth-method m -bind-type policy -bind-name readers | binding rules
acl binding-rule delete {uuid} | binding rules
acl binding-rule info {uuid} | binding rules
acl binding-rule list | binding rules
acl binding-rule update -description d {uuid} | binding rules
acl role create -name r -policy readers | ACL roles
acl role delete {uuid} | ACL roles
acl role info -by-name r | ACL roles
acl role list | ACL roles
acl role update -name r {uuid} | ACL roles
acl token create -role-name r | ACL roles
+ action -i=false -job web -group g -task t greet | job actions
agent-info | describing a Nomad agent
+ alloc pause -status {alloc} | pausing tasks
deployment fail {uuid} | deployments
deployment list | deployments
deployment pause {uuid} | deployments
deployment promote {uuid} | deployments
deployment resume {uuid} | deployments
deployment status {uuid} | deployments
deployment unblock {uuid} | deployments
eval delete -yes {eval} | the scheduler's configuration
+ job action -i=false -job web -group g -task t greet | job actions
job eval web | forcing a job's evaluation
job history web | job versions
job inspect -version 0 web | job versions
job plan idle.hcl | planning a job
job restart -yes web | job versions
job revert web 0 | job versions
job scale web 2 | scaling
job scaling-events web | scaling
+ job tag apply -name n web | job versions
+ job tag unset -name n web | job versions
license get | licenses
login -method m -login-token t | auth methods
monitor | streaming an agent's own log
+ monitor export -on-disk=true | streaming an agent's own log
node config -servers | a client's list of servers
node drain -enable -yes {node} | draining nodes
node eligibility -disable {node} | changing a node's eligibility
+ node identity get {node_id} | node identities
+ node identity renew {node_id} | node identities
+ node intro create | node introduction tokens
node meta apply -node-id {node} k=v | dynamic node metadata
node meta read -node-id {node} | dynamic node metadata
node pool apply pool.hcl | managing node pools
node pool delete default | managing node pools
node pool info default | managing node pools
node pool jobs default | managing node pools
node pool list | managing node pools
node pool nodes default | managing node pools
node status -self | describing a Nomad agent
operator autopilot get-config | Autopilot
+ operator autopilot health | Autopilot
operator autopilot set-config -min-quorum 1 | Autopilot
operator debug -consul-http-addr {self} -vault-address {self} -output . | server membership
operator gossip keyring install {key} | gossip keys
operator gossip keyring list | gossip keys
operator gossip keyring remove {key} | gossip keys
operator gossip keyring use {key} | gossip keys
operator metrics | metrics in any format but
operator raft list-peers | Raft
operator raft remove-peer -peer-id {uuid} | Raft
+ operator raft transfer-leadership -peer-id {uuid} | Raft
operator scheduler get-config | the scheduler's configuration
operator scheduler set-config -pause-eval-broker=true | the scheduler's configuration
operator snapshot restore policy.hcl | Raft snapshots
operator snapshot save saved.snap | Raft snapshots
+ operator utilization | utilization reports
plugin status | CSI plugins
plugin status p | CSI plugins
quota apply quota.hcl | quotas
quota delete q | quotas
quota inspect q | quotas
quota list | quotas
quota status q | quotas
recommendation apply {uuid} | recommendations
recommendation dismiss {uuid} | recommendations
recommendation info {uuid} | recommendations
recommendation list | recommendations
scaling policy info {uuid} | scaling
scaling policy list | scaling
sentinel apply -scope submit-job s policy.hcl | Sentinel policies
sentinel delete s | Sentinel policies
sentinel list | Sentinel policies
sentinel read s | Sentinel policies
server force-leave s | server membership
server join {self} | server membership
server members | server membership
service delete db some-id | deleting a service's registration
system reconcile summaries | reconciling summaries
+ var lock -max-retry 1 locked true | variable locks
+ volume claim delete -y {uuid} | volumes
+ volume claim list | volumes
volume create volume.hcl | volumes
volume delete v | volumes
volume deregister v | volumes
volume detach v {node} | volumes
volume register volume.hcl | volumes
volume snapshot create v s | volumes
volume snapshot delete p s | volumes
volume snapshot list -plugin p | CSI plugins
volume status | volumes
volume status v | volumes
"""

FILES = {
    "idle.hcl": 'job "idle" {\n group "g" {\n count = 0\n task "t" {\n driver = "raw_exec"\n'
                ' config { command = "/bin/true" }\n}\n}\n}\n',
    "policy.hcl": 'namespace "default" { policy = "read" }\n',
    "pool.hcl": 'node_pool "p" {}\n',
    "quota.hcl": 'name = "q"\n',
    "volume.hcl": 'id = "v"\nname = "v"\ntype = "csi"\nplugin_id = "p"\n',
}


def lines_of(table, nomad):
    return [[part.strip() for part in line.lstrip("+").split("|", 1)]
            for line in table.strip().splitlines()
            if nomad.version != "1.6.3" or not line.startswith("+")]


def make_objects(stack, agent):
    """Something real for each command to act on. Gives the names that the tables use."""
    web = job(group(task("echo ready; exec sleep 600",
                         Actions=[{"Name": "greet", "Command": "/bin/true"}]),
                    Services=[{"Name": "db", "Provider": "nomad"}]))
    alloc = run(stack, web)
    await_output(agent, alloc, "ready")
    register(stack, job(group(Count=0), name="doomed"))
    for name in "stopped", "also-stopped":
        register(stack, job(group(Count=0), name=name, Stop=True))
    for name in "parent", "parent-to-stop":
        register(stack, job(group(Count=0), name=name, Type="batch", ParameterizedJob={}))
    for name in "readers", "doomed":
        put_policy(stack, name)
    for name in "prod", "doomed":
        put_namespace(stack, name)
    for name in "kept", "doomed":
        ok(stack.put(f"/v1/var/{name}", {"Items": {"k": "kept-value"}}))
    return {"alloc": alloc["ID"][:8], "eval": alloc["EvalID"][:8], "node": agent.id[:8],
            "node_id": agent.id, "self": stack.address, "token": new_token(stack)["AccessorID"],
            "doomed_token": new_token(stack)["AccessorID"],
            "child": ok(stack.put("/v1/job/parent/dispatch", {})).json()["DispatchedJobID"],
            "uuid": "11111111-2222-3333-4444-555555555555", "key": "A" * 43 + "="}


def test_each_command_works_or_says_what_is_not_supported(stack, agent, nomad, tmp_path):
    names = {**make_objects(stack, agent), "now": "" if nomad.version == "1.6.3" else "-now"}
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def fault(command, wanted, succeeds):
        done = nomad(*shlex.split(command.format(**names)), cwd=tmp_path, input="")
        output = " ".join((done.stdout + done.stderr).split())
        is_right = (done.returncode == 0) == succeeds and wanted.format(**names) in output
        if not is_right or succeeds and "does not support" in output:
            return f"{command}: exit {done.returncode}: {output[-300:]}"

    cases = [(*line, True) for line in lines_of(WORKING, nomad)]
    cases += [(*line, False) for line in lines_of(FAILING, nomad)]
    cases += [(command, f"allocd does not support {feature}", False)
              for command, feature in lines_of(UNSUPPORTED, nomad)]
    with ThreadPoolExecutor(3) as pool:
        faults = list(pool.map(lambda case: fault(*case), cases))
    faults += [fault(*line, True) for line in lines_of(WORKING_LAST, nomad)]
    assert not any(faults), "\n".join(filter(None, faults))

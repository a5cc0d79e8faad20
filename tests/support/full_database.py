"""A database with rows in every table, for the tests of dumps and upgrades."""
import uuid

from acl_records import READ_DEFAULT, client, put_namespace
from alloc_history import task_states
from alloc_records import RUNNING, SHOP, load_samples
from durations import SECOND
from fake_node import add_node, live, place, settle
from identities import JWKS, identity, put_variable, sign, wanted
from job_runs import register
from job_specs import batch, group, job, task
from metrics import metrics
from polling import wait_until
from postgres_servers import address
from private_schema.allocs import delete_alloc
from private_schema.counter import make_index_gap
from private_schema.ingest import fill_mirror_tables, insert_mirror
from replies import ok

# What to read, and the first schema version that holds it.
PATHS = {"/v1/allocations?namespace=*": 1, f"/v1/allocation/{RUNNING}": 1, "/v1/namespaces": 1,
         "/v1/evaluations": 1, "/v1/services": 1, "/v1/acl/tokens": 2, "/v1/acl/policies": 2,
         "/v1/job/web": 3, "/v1/nodes": 3, "/v1/var/a": 5, JWKS: 5,
         f"/v1/allocation/{SHOP}/history": 6}

EVENTS = [{"Type": "Started", "Time": 1_700_000_000 * SECOND},
          {"Type": "Terminated", "Time": 1_700_000_001 * SECOND, "ExitCode": 0}]


def purge(host, node, name):
    alloc, = place(host, job(name=name))
    ok(host.delete(f"/v1/job/{name}?purge=true"))
    node.report("complete", alloc)
    wait_until(lambda: host.get(f"/v1/allocation/{alloc['ID']}").status == 404, what="the purge")


def fill(host):
    load_samples(host)
    put_namespace(host, "empty")
    client(host, READ_DEFAULT)
    put_variable(host, "a", password="sealed-marker")
    node = add_node(host)
    alloc, = place(host, job(group(task(Identities=[identity("example")]))))
    node.serve(alloc, "web")
    sign(node, wanted(alloc, "example"), wanted(alloc))
    purge(host, node, "forgotten")
    ok(node.put(f"/inventory?first={uuid.UUID(int=0)}&last={uuid.UUID(int=2 ** 128 - 1)}&ids="))
    purge(host, node, "purged")
    silent = add_node(host, Datacenter="far")
    place(host, job(name="lost", Datacenters=["far"]))
    silent.fall_silent()
    moving, = place(host, job(group(task(), EphemeralDisk={"Sticky": True}), name="moving"))
    node.report("running", moving)
    ok(host.put(f"/v1/allocation/{moving['ID']}/stop"))
    node.report("complete", moving)
    source = {"Format": "hcl2", "Source": 'job "sourced" {}'}
    ok(host.put("/v1/jobs", {"Job": job(name="sourced"), "Submission": source}))
    put_namespace(host, "deleted")
    ok(host.put("/v1/jobs", {"Job": job(name="old", Namespace="deleted", Datacenters=["none"])}))
    ok(host.delete("/v1/job/old?namespace=deleted"))
    settle(host)
    ok(host.delete("/v1/namespace/deleted"))
    register(host, {**batch(name="report"), "ParameterizedJob": {}})
    for _ in range(2):
        child = ok(host.put("/v1/job/report/dispatch", {})).json()["DispatchedJobID"]
        for status, count in ("running", 1), ("complete", 2):
            node.report(status, *live(host, child), TaskStates=task_states(*EVENTS[:count]))
    ok(host.put(f"/v1/allocation/{SHOP}/stop"))
    delete_alloc(host, SHOP)
    settle(host)
    metrics(host)


def full_server(site, read):
    """A server that nothing writes to any more, and what `read` made of its worker."""
    server = site.primary()
    with site.serving(address(server)) as host:
        host.database = host.env["ALLOCD_DATABASE"] = server.owner
        fill(host)
        answers = read(host)
    make_index_gap(server)
    # Each test deletes it from its copy before a worker can take that for a mirror.
    insert_mirror(server, "unused")
    fill_mirror_tables(server)
    return server, answers

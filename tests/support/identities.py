"""What the tests of identities, variables and secrets share."""
import subprocess
from pathlib import Path

import jwt

from durations import SECOND
from fake_node import place
from job_specs import group, job, task
from replies import ok

JWKS = "/.well-known/jwks.json"


def identity(name, ttl=3600, **members):
    return {"Name": name, "Audience": ["example"], "TTL": ttl * SECOND, **members}


def wanted(alloc, name="default", task="t", service=""):
    return {"AllocID": alloc["ID"], "Task": task, "Service": service, "Identity": name}


def sign(node, *names, query=""):
    return ok(node.put("/identities" + query, {"Identities": names})).json()["Identities"]


def token_of(node, *args, **options):
    return sign(node, wanted(*args, **options))[0]["JWT"]


def workload(node, name="web", **members):
    """Places a job. Gives its allocation, and its task's default identity."""
    alloc, = place(node.stack, job(group(task()), name=name, **members))
    return alloc, token_of(node, alloc)


def public_key(stack, token):
    keys = jwt.PyJWKSet.from_dict(ok(stack.get(JWKS, token=None)).json())
    return keys[jwt.get_unverified_header(token)["kid"]].key


def verify(stack, token, audience="example", **options):
    """The claims, as an independent library finds them with the published keys."""
    return jwt.decode(token, public_key(stack, token), algorithms=["RS256"], audience=audience,
                      issuer=stack.address, options=options)


def put_variable(stack, path, namespace="default", **items):
    return ok(stack.put(f"/v1/var/{path}?namespace={namespace}", {"Items": items})).json()


def secret(name="s", path="nomad/jobs/web", provider="nomad", **config):
    return {"Name": name, "Provider": provider, "Path": path, "Config": config or None}


def dump(stack):
    return subprocess.check_output(["pg_dump", stack.database], text=True, timeout=60)


def files_with(marker, *directories):
    def has_it(path):
        try:
            return path.is_file() and marker.encode() in path.read_bytes()
        except FileNotFoundError:
            return False
    return [path for each in directories for path in Path(each).rglob("*") if has_it(path)]

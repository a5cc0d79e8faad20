"""Policies, tokens and namespaces for tests, made through the API."""
import itertools
from dataclasses import dataclass

from replies import ok

numbers = itertools.count()
READ_DEFAULT = 'namespace "default" { policy = "read" }'


@dataclass
class Client:
    secret: str
    accessor: str
    policies: list


def put_policy(stack, name, rules=READ_DEFAULT, **members):
    return ok(stack.put(f"/v1/acl/policy/{name}", {"Name": name, "Rules": rules, **members}))


def put_namespace(stack, name, **members):
    return ok(stack.put("/v1/namespace", {"Name": name, **members}))


def new_token(stack, *policies, **members):
    """A client token, as the API gives it."""
    body = {"Type": "client", "Policies": list(policies or ["readers"]), **members}
    return ok(stack.put("/v1/acl/token", body)).json()


def may(namespace, *capabilities):
    listed = ", ".join(f'"{each}"' for each in capabilities)
    return f'namespace "{namespace}" {{ capabilities = [{listed}] }}\n'


def set_policy(stack, name, rules):
    put_policy(stack, name, rules)
    return name


def client(stack, *rules):
    """A token with a policy of its own for each of the rules."""
    names = [set_policy(stack, f"policy-{next(numbers)}", each) for each in rules]
    token = new_token(stack, *(names or ["absent"]))
    return Client(token["SecretID"], token["AccessorID"], names)

"""Client tokens for tests, made through the API."""
import itertools
from dataclasses import dataclass

numbers = itertools.count()


@dataclass
class Client:
    secret: str
    accessor: str
    policies: list


def may(namespace, *capabilities):
    listed = ", ".join(f'"{each}"' for each in capabilities)
    return f'namespace "{namespace}" {{ capabilities = [{listed}] }}\n'


def set_policy(stack, name, rules):
    reply = stack.put(f"/v1/acl/policy/{name}", {"Name": name, "Rules": rules})
    assert reply.status == 200, reply.text
    return name


def client(stack, *rules):
    """A token with a policy of its own for each of the rules."""
    names = [set_policy(stack, f"policy-{next(numbers)}", each) for each in rules]
    reply = stack.put("/v1/acl/token", {"Type": "client", "Policies": names or ["absent"]})
    assert reply.status == 200, reply.text
    return Client(reply.json()["SecretID"], reply.json()["AccessorID"], names)


def expire(stack, token):
    stack.sql("UPDATE state.tokens SET expiration_time = 1 WHERE accessor_id = %s", token.accessor)

"""Paths of the routes that a node answers, and clients for bodies that arrive over time."""
import base64
import hashlib
import http.client
import json
from urllib.parse import urlencode

from stack import MANAGEMENT


def of_alloc(alloc, action, **query):
    return f"/v1/client/allocation/{alloc['ID']}/{action}?{urlencode(query)}"


def of_files(alloc, action, **query):
    return f"/v1/client/fs/{action}/{alloc['ID']}?{urlencode(query)}"


def migrate_token(agent, alloc):
    code = hashlib.blake2b(alloc["ID"].encode(), key=agent.identity["SecretID"].encode())
    return base64.urlsafe_b64encode(code.digest()).decode()


def token_header(stack, token):
    return {} if token is None else {"X-Nomad-Token": stack.token if token is MANAGEMENT else token}


def open_stream(stack, path, token=MANAGEMENT):
    """The reply, with its body unread. Closing it closes the connection."""
    link = http.client.HTTPConnection("127.0.0.1", stack.port, timeout=30)
    link.request("GET", path, headers={**token_header(stack, token), "Connection": "close"})
    reply = link.getresponse()
    assert reply.status == 200, reply.read()
    return reply


def frames_of(reply):
    """The JSON objects of a body, which nothing separates and nothing nests."""
    text = b""
    while piece := reply.read1(1 << 16):
        *whole, text = (text + piece).split(b"}")
        yield from (json.loads(each + b"}") for each in whole)


class SlowReader:
    """Has the head of its reply, and reads on only when told to."""

    def __init__(self, stack, path, headers=None):
        self.link = http.client.HTTPConnection("127.0.0.1", stack.port, timeout=120)
        self.link.request("GET", path, headers={"X-Nomad-Token": stack.token, **(headers or {})})
        self.reply = self.link.getresponse()

    def rest(self):
        """None if the reply was cut short."""
        try:
            return self.reply.read()
        except http.client.IncompleteRead:
            return None

    def close(self):
        self.link.close()

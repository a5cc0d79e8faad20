"""Blocking queries that a test starts now and collects later."""
import http.client
import select

from stack import MANAGEMENT, Response

# Far beyond any test's patience, so an answer can only come from a wake-up.
LONG = "5m"


def with_query(path, query):
    return f"{path}{'&' if '?' in path else '?'}{query}"


class Waiter:
    def __init__(self, stack, path, index=None, token=MANAGEMENT, wait=LONG):
        """Without `index`, waits on the one that the path reports now."""
        self.index = stack.get(path, token=token).index if index is None else index
        token = stack.token if token is MANAGEMENT else token
        self.link = http.client.HTTPConnection("127.0.0.1", stack.port, timeout=30)
        self.link.request("GET", with_query(path, f"index={self.index}&wait={wait}"),
                          headers={"X-Nomad-Token": token} if token else {})

    def has_answer(self):
        watch = select.poll()
        watch.register(self.link.sock, select.POLLIN)
        return bool(watch.poll(0))

    def answer(self):
        reply = self.link.getresponse()
        response = Response(reply.status, reply.headers, reply.read())
        self.close()
        return response

    def close(self):
        self.link.close()


def still_waiting(stack, *waiters):
    """Whether they outlast a blocking query that began after them and ran to its deadline."""
    assert stack.get(f"/v1/allocations?per_page=1&index={2 ** 63}&wait=150ms").status == 200
    return not any(waiter.has_answer() for waiter in waiters)


def park(stack, path, **options):
    waiter = Waiter(stack, path, **options)
    assert still_waiting(stack, waiter)
    return waiter

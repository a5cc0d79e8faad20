"""Blocking queries that a test starts now and collects later."""
import http.client
import select
import weakref

from metrics import metrics
from polling import wait_until
from replies import ok
from stack import MANAGEMENT, Response
from worker_links import WorkerLink, each_worker

# Far beyond any test's patience, so an answer can only come from a wake-up.
LONG = "5m"

live_waiters = weakref.WeakSet()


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
        self.stack, self.socket = stack, self.link.sock
        live_waiters.add(self)

    def has_answer(self):
        watch = select.poll()
        watch.register(self.socket, select.POLLIN)
        return bool(watch.poll(0))

    def answer(self):
        reply = self.link.getresponse()
        response = Response(reply.status, reply.headers, reply.read())
        self.close()
        return response

    def close(self):
        live_waiters.discard(self)
        self.link.close()


class WorkerWaiter(Waiter):
    """Goes straight to the worker with that process id."""

    def __init__(self, stack, pid, path, index):
        self.link = WorkerLink(stack, set(stack.pids("worker")) - {pid})
        self.link.ask(with_query(path, f"index={index}&wait={LONG}"))
        self.stack, self.socket, self.index = stack, self.link.socket, index
        live_waiters.add(self)

    def answer(self):
        response = self.link.answer()
        self.close()
        return response


def parked_count(stack):
    """Exact, since a worker reports its own gauges before it gives the sum of all."""
    return [metrics(worker)["allocd_waiters"] for worker in each_worker(stack)][-1]


def await_parked(stack, others=0):
    """Returns once each Waiter is parked or has its answer. One that is on its way, or whose read
    is being run again, is neither. `others` counts what else waits: subscribers, say."""
    def all_are_parked():
        unanswered = sum(each.stack is stack and not each.has_answer() for each in live_waiters)
        return parked_count(stack) == unanswered + others
    wait_until(all_are_parked, what="the waiters, and nothing else, to be parked")


def await_changes_heard(stack):
    """Returns once each worker has woken the waiters of every commit so far. A worker answers a
    consistent read from its cache only after that."""
    def hits(worker):
        return metrics(worker)["allocd_cache_hits_total"]

    def answers_from_cache(worker):
        before = hits(worker)
        ok(worker.get("/v1/job/no-such-job/allocations"))
        return hits(worker) > before

    workers = each_worker(stack)
    for worker in workers:
        metrics(worker)  # or its earlier hits might be reported during another's turn
    for worker in workers:
        wait_until(lambda: answers_from_cache(worker), what="a worker to catch up")


def still_waiting(stack, *waiters):
    """Whether they have no answer when the workers have done all that earlier commits ask for."""
    await_changes_heard(stack)
    await_parked(stack)
    return not any(waiter.has_answer() for waiter in waiters)


def park(stack, path, others=0, **options):
    waiter = Waiter(stack, path, **options)
    await_parked(stack, others)
    assert not waiter.has_answer()
    return waiter

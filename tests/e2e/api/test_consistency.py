"""Writers, readers and waiters on several workers, while listeners fail and tokens are revoked."""
import contextlib
import itertools
import os
import random
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from acl_records import READ_DEFAULT, client, new_token, put_namespace, put_policy
from alloc_records import allocation, load
from blocking_queries import Waiter, with_query
from fake_node import add_node, live, place
from job_specs import job
from metrics import metrics
from private_schema.counter import last_index
from replies import ok
from route_table import get_routes

SEED = int(os.environ.get("TEST_SEED", 1))
WRITES, TOKENS = 80, 8
LISTENERS = "SELECT pid FROM pg_stat_activity WHERE application_name = 'allocd listener'"
LISTS = ["/v1/allocations", "/v1/allocations?per_page=4", "/v1/allocations?prefix=-",
         "/v1/allocations?namespace=*", "/v1/job/web/allocations",
         "/v1/allocations?filter=" + quote('JobID == "web"')]


class Survey:
    """A record of each kind, a path to it on each cached route, and a write to each kind."""

    def __init__(self, stack):
        self.stack, self.numbers = stack, itertools.count()
        put_namespace(stack, "survey")
        put_policy(stack, "survey")
        self.node, self.token = add_node(stack), new_token(stack, "survey")
        self.alloc, = place(stack, job(name="survey", Namespace="survey"))
        subjects = {"allocation": self.alloc["ID"], "evaluation": self.alloc["EvalID"],
                    "node": self.node.id, "acl/token": self.token["AccessorID"]}
        self.paths = [
            re.sub(r"/v1/(.*)/\{.*\}", lambda m: f"/v1/{m[1]}/{subjects.get(m[1], 'survey')}", each)
            + "?namespace=survey" + "&version=0" * each.endswith("/submission")
            for each, is_shared in get_routes().items() if is_shared]

    def writes(self):
        stack, alloc, text = self.stack, self.alloc, str(next(self.numbers))
        yield self.node.serve(alloc, "survey", f"also-{text}")
        yield ok(stack.put("/v1/var/survey?namespace=survey", {"Items": {"n": text}}))
        yield put_policy(stack, "survey", Description=text)
        yield put_namespace(stack, "survey", Description=text)
        yield ok(stack.put(f"/v1/acl/token/{self.token['AccessorID']}",
                           {**self.token, "Name": text}))
        yield ok(stack.put("/v1/operator/keyring/rotate"))
        self.node.description["Meta"] = {"n": text}
        yield ok(self.node.register())
        yield place(stack, job(name="survey", Namespace="survey", Meta={"n": text}))
        yield self.node.report("complete", alloc)
        yield ok(stack.delete("/v1/job/survey?namespace=survey&purge=true"))
        yield live(stack, "survey", "survey")
        yield ok(stack.put("/v1/system/gc"))


class Trial:
    """`faults` gathers the kinds of broken promise that any thread saw."""

    def __init__(self, stack, query=""):
        self.stack, self.query = stack, query
        put_namespace(stack, "prod")
        self.ids = [each["ID"] for each in load(stack, [allocation() for _ in range(6)])]
        self.hidden = load(stack, [allocation(Namespace="prod")])[0]["ID"]
        self.tokens = [client(stack, READ_DEFAULT).secret for _ in range(TOKENS)]
        self.survey = Survey(stack)
        self.acknowledged = dict.fromkeys(self.ids, 0)
        self.lock, self.over = threading.Lock(), threading.Event()
        self.faults, self.disturbed = set(), 0

    def expect(self, holds, fault):
        if not holds:
            self.faults.add(fault)

    def get(self, path, token):
        return self.stack.get(with_query(path, self.query) if self.query else path, token=token)

    def write(self, chance, alloc_id):
        if chance.random() < 0.5:
            index = ok(self.stack.put(f"/v1/allocation/{alloc_id}/stop")).index
        else:
            (index,), = self.stack.sql("SELECT allocd.stop_allocation(%s); SELECT modify_index"
                                       " FROM allocd.allocations WHERE id = %s", alloc_id, alloc_id)
        with self.lock:
            self.acknowledged[alloc_id] = max(self.acknowledged[alloc_id], index)

    def read(self, chance, path, seen):
        with self.lock:
            floors = dict(self.acknowledged)
        reply = ok(self.get(path, chance.choice(self.tokens)))
        self.expect(reply.index >= seen.get(path, 0), "an index went back")
        seen[path] = reply.index
        for row in reply.json() if path in LISTS else [reply.json()]:
            self.expect(row["ID"] != self.hidden, "a reply outside the caller's rights")
            self.expect(row["ModifyIndex"] >= floors.get(row["ID"], 0), "an old read")

    def writer(self, chance):
        for _ in range(WRITES):
            alloc_id = chance.choice(self.ids[1:])
            self.write(chance, alloc_id)
            self.read(chance, f"/v1/allocation/{alloc_id}", {})

    def reader(self, chance):
        seen, hidden = {}, f"/v1/allocation/{self.hidden}"
        paths = LISTS + [f"/v1/allocation/{each}" for each in self.ids]
        while not self.over.is_set():
            self.read(chance, chance.choice(paths), seen)
            if chance.random() < 0.1:
                ok(self.get(hidden, self.stack.token))
                self.expect(self.get(hidden, self.tokens[0]).status in (403, 404),
                            "a reply outside the caller's rights")

    def surveyor(self, chance):
        """After each write, each route must say what it says to a request that no cache has seen,
        unless another write has come between the two."""
        unseen = itertools.count()
        for _ in self.survey.writes():
            for path in chance.sample(self.survey.paths, len(self.survey.paths)):
                floor = last_index(self.stack)
                kept = [self.get(path, self.stack.token) for _ in range(3)]
                unused = "status" if "version" in path else "version"
                fresh = self.stack.get(f"{path}&{unused}={next(unseen)}")
                if int(fresh.headers.get("X-Nomad-Index", 0)) <= floor:
                    self.expect({(each.status, each.body) for each in kept}
                                == {(fresh.status, fresh.body)}, f"an old read of {path}")

    def waiter(self, chance):
        """Only it writes the first allocation, so no later write makes up for a missed one."""
        path = f"/v1/allocation/{self.ids[0]}"
        while not self.over.is_set():
            doomed, index = client(self.stack, READ_DEFAULT), self.stack.get(path).index
            with contextlib.ExitStack() as cleanup:
                revoked, *others = (
                    cleanup.enter_context(contextlib.closing(Waiter(self.stack, path, index, each)))
                    for each in [doomed.secret, *self.tokens])
                ok(self.stack.delete(f"/v1/acl/token/{doomed.accessor}"))
                self.write(chance, self.ids[0])
                try:
                    self.expect(revoked.answer().status == 403,
                                "a reply outside the caller's rights")
                    for each in others:
                        self.expect(ok(each.answer()).index > index, "an old read")
                except TimeoutError:
                    self.expect(False, "a missed wake-up")

    def revoker(self, chance):
        while not self.over.is_set():
            doomed, path = client(self.stack, READ_DEFAULT), f"/v1/allocation/{self.ids[0]}"
            for _ in range(6):
                ok(self.get(path, doomed.secret))
            ok(self.stack.delete(f"/v1/acl/token/{doomed.accessor}"))
            for _ in range(3):
                self.expect(self.get(path, doomed.secret).status == 403,
                            "a reply outside the caller's rights")

    def saboteur(self, chance):
        """Cuts a listener's connection, or keeps the news from it for a moment."""
        while not self.over.is_set():
            for pid, in self.stack.sql(LISTENERS)[:2]:
                self.disturbed += 1
                if chance.random() < 0.2:
                    self.stack.sql("SELECT pg_terminate_backend(%s)", pid)
                    continue
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGSTOP)
                    try:
                        self.over.wait(chance.uniform(0.02, 0.1))
                    finally:
                        os.kill(pid, signal.SIGCONT)
            self.over.wait(chance.uniform(0, 0.2))

    def run(self):
        roles = [self.writer, self.writer, self.surveyor, self.reader, self.reader, self.waiter,
                 self.revoker, self.saboteur]
        with ThreadPoolExecutor(len(roles)) as threads:
            running = [threads.submit(role, random.Random(SEED * 100 + number))
                       for number, role in enumerate(roles)]
            try:
                for writer in running[:3]:
                    writer.result()
            finally:
                self.over.set()
        for each in running:
            each.result()
        assert self.disturbed
        return self.faults


@pytest.fixture
def three_workers(new_stack):
    return new_stack(workers=3).start()


def test_reads_and_waiters_keep_their_promises_under_load(three_workers):
    assert Trial(three_workers).run() == set()
    assert metrics(three_workers)["allocd_cache_hits_total"] > 0


def test_the_same_trial_finds_old_reads_when_stale_skips_the_barrier(three_workers):
    assert "an old read" in Trial(three_workers, "stale").run()

"""A bounded load of writes, reads and blocking queries, which remembers what it was told."""
import http.client
import itertools
import threading
from collections import Counter

from polling import wait_until
from replies import ok

numbers = itertools.count()


class Traffic:
    def __init__(self, stack, pause=0.01, most_rounds=5000):
        self.stack = stack
        self.pause = pause
        self.most_rounds = most_rounds
        self.acknowledged = []
        self.failures = []
        self.index = 1
        self.ending = threading.Event()
        self.threads = [threading.Thread(target=self._repeat, args=[step])
                        for step in [self._write, self._write, self._read, self._wait]]

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        try:
            self.await_progress()
        except TimeoutError:
            self.ending.set()
            raise
        return self

    def __exit__(self, *_):
        self.ending.set()
        for thread in self.threads:
            thread.join()

    def _write(self):
        path = f"load/{next(numbers)}"
        reply = self.stack.put(f"/v1/var/{path}", {"Items": {"filler": "x" * 500}})
        if reply.status == 200:
            self.acknowledged.append(path)
        return reply

    def _read(self):
        return self.stack.get("/v1/allocations")

    def _wait(self):
        reply = self.stack.get(f"/v1/vars?per_page=1&index={self.index}&wait=200ms")
        self.index = reply.index if reply.status == 200 else self.index
        return reply

    def _repeat(self, step):
        for _ in range(self.most_rounds):
            try:
                reply = step()
                if reply.status != 200:
                    self.failures.append((reply.status, reply.text))
            except (OSError, http.client.HTTPException) as error:
                self.failures.append((None, repr(error)))
            if self.ending.wait(self.pause):
                return

    def await_progress(self, writes=20):
        """Until more writes are acknowledged, and the blocking query has seen one."""
        count, index = len(self.acknowledged) + writes, self.index
        try:
            wait_until(lambda: len(self.acknowledged) >= count and self.index > index)
        except TimeoutError:
            raise TimeoutError(f"no progress: {Counter(self.failures)}") from None

    def statuses(self):
        """Of the failures. None stands for a connection that was refused or cut."""
        return {status for status, _ in self.failures}

    def lost(self):
        acknowledged = set(self.acknowledged)  # first, since it may still be growing
        stored = {each["Path"] for each in ok(self.stack.get("/v1/vars")).json()}
        return acknowledged - stored

"""The event stream, as a client reads it."""
import json
import time

from streams import open_stream


class Subscriber:
    def __init__(self, stack, query="topic=Allocation", **options):
        self.reply = open_stream(stack, f"/v1/event/stream?{query}", **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.reply.close()

    def line(self):
        """The next that is not a heartbeat, or None at the end."""
        deadline = time.monotonic() + 30
        while (text := self.reply.readline()) == b"{}\n":
            assert time.monotonic() < deadline, "only heartbeats came"
        return json.loads(text) if text else None

    def events(self, count):
        seen = []
        while len(seen) < count:
            seen += self.line()["Events"]
        return seen

"""Pasts for allocations, the event stream as a client reads it, and the cookbook's queries."""
import json
import re
import time

from records import load
from rights import ok
from stack import ROOT
from streams import open_stream

SECOND = 10 ** 9


def hours_ago(hours):
    return int(time.time() - hours * 3600) * SECOND


def changed(alloc, **members):
    """The allocation's next record."""
    return {**alloc, "ModifyIndex": alloc["ModifyIndex"] + 1, **members}


def change(stack, alloc, **members):
    return load(stack, [changed(alloc, **members)])[0]


def task_states(*events, state="running", **members):
    return {"t": {"State": state, "Events": list(events), **members}}


def drop(stack, *allocs):
    """As a mirror does when Nomad has collected them."""
    stack.sql("SELECT api.mirror_drop_allocs(%s::uuid[])", [each["ID"] for each in allocs])


def history_of(stack, alloc, **options):
    return ok(stack.get(f"/v1/allocation/{alloc['ID']}/history", **options)).json()


def age_history(stack, days):
    """Makes all that has been recorded so much older."""
    stack.sql("""UPDATE state.alloc_history SET recorded_at = recorded_at - %s::interval;
                 UPDATE state.task_events SET recorded_at = recorded_at - %s::interval;
                 UPDATE state.collected_allocs SET collected_at = collected_at - %s::interval;
                 UPDATE state.audit SET at = at - %s::interval""", *[f"{days} days"] * 4)


def prune(stack):
    """One batch, as a worker with the default retention does. Tells whether there is more."""
    return stack.sql("""SELECT pg_advisory_xact_lock('state.alloc_history'::regclass::integer, 0);
                        SELECT more FROM api.history_prune(%s)""", 90 * 86400 * SECOND)[0][0]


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


def cookbook():
    """The queries of docs/using/sql.md, by heading."""
    text = (ROOT / "docs/using/sql.md").read_text().split("\n## Cookbook\n")[1].split("\n## ")[0]
    return dict(re.findall(r"^### (.*?)\n.*?```sql\n(.*?)```", text, re.M | re.S))


def with_variables(query, **variables):
    """Fills in :'name', as psql does."""
    return re.sub(r":'(\w+)'", lambda found: f"'{variables[found[1]]}'", query)


def as_reader(stack, query):
    return stack.sql(f"SET ROLE allocd_reader; {query}")

"""Live reads and the cookbook, with a million rows of history."""
import time

from drive import Server
from filtering import compare
from private_schema.history import plant_long_history
from sql_cookbook import as_reader, cookbook, with_variables


def run(bench):
    with bench.stack(bench.allocations()) as stack, bench.stack(bench.allocations()) as plain:
        paths = [f"/v1/allocation/{id}?namespace={namespace}" for id, namespace in
                 stack.sql("SELECT id, namespace FROM allocd.allocations LIMIT 1000")]
        plant_long_history(stack)
        stack.sql("CHECKPOINT")
        (node, moment), = stack.sql("SELECT md5('1')::uuid, now() - interval '40 days'")
        for question, query in cookbook().items():
            began = time.monotonic()
            as_reader(stack, with_variables(query, node=node, moment=moment))
            bench.row(question, time.monotonic() - began, "s", most=1)
        for each in stack, plain:
            each.sql("VACUUM ANALYZE")
            each.sql("CHECKPOINT")
        after, before = compare(Server.of(stack), Server.of(plain), paths)
        bench.row("Gets with that history, against gets without", after / before, "x", least=0.9)

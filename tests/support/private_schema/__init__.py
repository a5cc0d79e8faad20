"""All that the tests and benchmarks know of the private schemas, `state` and `api`.

Prefer a route or an `allocd` view. These functions plant what no route can, hold locks, inject
faults and look at storage. `db` is anything with an `sql` method: a stack, a server, or a
connection, whose transaction stays open. A lock lasts until that transaction ends.
"""

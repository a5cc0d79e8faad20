"""The queries that the docs offer, and the role that readers run them as."""
import re

from stack import ROOT


def cookbook():
    """The queries of docs/using/sql.md, by heading."""
    text = (ROOT / "docs/using/sql.md").read_text().split("\n## Cookbook\n")[1].split("\n## ")[0]
    return dict(re.findall(r"^### (.*?)\n.*?```sql\n(.*?)```", text, re.M | re.S))


def with_variables(query, **variables):
    """Fills in :'name', as psql does."""
    return re.sub(r":'(\w+)'", lambda found: f"'{variables[found[1]]}'", query)


def as_reader(stack, query):
    return stack.sql(f"SET ROLE allocd_reader; {query}")


def buffers_touched(stack, query):
    [([explained],)] = as_reader(stack, f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {query}")
    return explained["Plan"]["Shared Hit Blocks"] + explained["Plan"]["Shared Read Blocks"]

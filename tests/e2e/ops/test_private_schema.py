"""Only one module knows the private schemas, so that a change to them edits one file of tests."""
import re

from stack import ROOT

PRIVATE_NAME = re.compile(r"(?<![\w./-])(?:state|api)\.[a-z_{]+.*")


def test_no_other_module_names_a_private_table_or_function():
    found = {path.name: names for path in (ROOT / "tests").rglob("*.py")
             if (names := PRIVATE_NAME.findall(path.read_text()))}
    assert found.pop("private_schema.py")
    assert found == {}

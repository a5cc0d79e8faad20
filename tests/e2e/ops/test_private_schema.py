"""Only one package knows the private schemas, so that a change to them edits few files of tests."""
import re

from stack import ROOT

PRIVATE_NAME = re.compile(r"(?<![\w./-])(?:state|api)\.[a-z_{]+.*")


def test_no_other_module_names_a_private_table_or_function():
    found = {path: names for path in (ROOT / "tests").rglob("*.py")
             if (names := PRIVATE_NAME.findall(path.read_text()))}
    others = {path: names for path, names in found.items()
              if path.parent != ROOT / "tests/support/private_schema"}
    assert found and others == {}

"""What /proc says about running processes."""
from collections import namedtuple
from pathlib import Path

Process = namedtuple("Process", "pid name state parent")


def process(pid):
    """None once it has ended."""
    try:
        head, _, tail = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")
    except (FileNotFoundError, ProcessLookupError):
        return None
    state, parent = tail.split()[:2]
    return None if state in "ZX" else Process(int(pid), head.partition("(")[2], state, int(parent))


def children(pid):
    everyone = (process(path.name) for path in Path("/proc").glob("[0-9]*"))
    return [each for each in everyone if each and each.parent == pid]


def descendants(pid):
    return [each for child in children(pid) for each in [child, *descendants(child.pid)]]


def arguments(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    except (FileNotFoundError, ProcessLookupError):
        return []

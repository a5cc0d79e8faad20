"""Waiting on a condition, instead of sleeping."""
import time


def wait_until(predicate, timeout=30, what=None):
    """Returns the predicate's first true result."""
    deadline = time.monotonic() + timeout
    while not (result := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what or predicate}")
        time.sleep(0.01)
    return result

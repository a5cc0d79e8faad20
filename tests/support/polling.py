"""Waiting on a condition, instead of sleeping."""
import time


def wait_until(predicate, timeout=30, what=None):
    """Returns the predicate's first true result. A long wait polls less often: it may end a
    twentieth late."""
    began = time.monotonic()
    while not (result := predicate()):
        waited = time.monotonic() - began
        if waited > timeout:
            raise TimeoutError(f"waited {timeout} s for {what or predicate}")
        time.sleep(min(max(0.01, waited / 20), 0.1))
    return result

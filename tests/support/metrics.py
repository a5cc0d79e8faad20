"""What a stack tells Prometheus."""
from replies import ok

METRICS = "/v1/metrics?format=prometheus"


def metrics(stack):
    """The value of each series, by its name and labels."""
    lines = ok(stack.get(METRICS, token=None)).text.splitlines()
    return {name: float(value) for name, _, value in
            (line.rpartition(" ") for line in lines if not line.startswith("#"))}

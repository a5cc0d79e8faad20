"""Runs benchmarks by name. Each prints its rows; the exit status is 1 if one misses its target."""
import resource
import sys

import cli_day
import disk
import filtering
import growth
import history
import loading
import memory
import mirroring
import recovery
import routes
import running
import signing
import soak
import speed
import streaming
import waiting_load
import writes
from bench import Bench

BENCHMARKS = {"speed": speed.run, "routes": routes.run, "growth": growth.run,
              "import": loading.run, "waiters": waiting_load.run, "filters": filtering.run,
              "running": running.run, "signing": signing.run, "streaming": streaming.run,
              "mirror": mirroring.run, "day": cli_day.run,
              "history": history.run, "recovery": recovery.run,
              "placing": writes.run_placing, "purging": writes.run_purging,
              "silence": writes.run_silence, "blocked": writes.run_blocked,
              "disk": disk.run, "memory": memory.run, "soak": soak.run}


def main(names):
    if set(names) - set(BENCHMARKS):
        sys.exit(f"usage: scripts/bench [{' | '.join(BENCHMARKS)}]...")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    bench = Bench()
    for name in names or [name for name in BENCHMARKS if name != "soak"]:
        print(f"== {name}", flush=True)
        BENCHMARKS[name](bench)
    return int(bench.missed)


sys.exit(main(sys.argv[1:]))

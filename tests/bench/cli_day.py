"""A day of work with the stock CLI, through a mirror: how much of it the copy answers."""
import collections
import re
import tempfile
from contextlib import ExitStack
from pathlib import Path

import nomad_cli
from mirror_process import LEAST_POLICY
from mirroring import mirroring
from nomad_server import NomadServer
from polling import wait_until

JOB = """
job "shop" {
  meta { release = "%s" }
  group "web" {
    count = 3
    update {
      max_parallel     = 3
      min_healthy_time = "200ms"
    }
    ephemeral_disk { size = 10 }
    service {
      name     = "shop"
      provider = "nomad"
    }
    task "app" {
      driver = "raw_exec"
      logs {
        max_files     = 1
        max_file_size = 1
      }
      config {
        command = "/bin/sh"
        args    = ["-c", "echo hello; exec sleep 600"]
      }
    }
  }
}
"""


def work(nomad, real, file):
    for release in "one", "two":
        file.write_text(JOB % release)
        nomad("job", "plan", file, may_fail=True)
        nomad("job", "run", file)
        alloc = next(each for each in real.allocs("shop") if each["DesiredStatus"] == "run")
        deployment = real.get("/v1/job/shop/deployment").json()["ID"]
        for line in ["job status", "job status shop", "job allocs shop", "job inspect shop",
                     "job history shop", "job deployments shop", "deployment list",
                     f"deployment status {deployment[:8]}", f"alloc status {alloc['ID'][:8]}",
                     f"alloc logs {alloc['ID'][:8]}", "node status",
                     f"node status {alloc['NodeID'][:8]}", "eval list",
                     f"eval status {alloc['EvalID'][:8]}", "service list", "service info shop",
                     "namespace list", f"alloc restart {alloc['ID'][:8]}",
                     f"alloc stop {alloc['ID'][:8]}", "job status shop"]:
            nomad(*line.split())
    nomad("job", "stop", "shop")


def run(bench):
    version = nomad_cli.VERSIONS[-1]
    with ExitStack() as cleanup:
        home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="allocd-bench-")))
        real = NomadServer(home, version, nomad_cli.find(version), "--limits")
        cleanup.callback(real.close)
        real.start()
        stack = cleanup.enter_context(bench.stack())
        cleanup.enter_context(mirroring(stack, real.address,
                                        real.new_token(LEAST_POLICY)["SecretID"]))
        wait_until(lambda: stack.get("/v1/deployments").status == 200)
        cli = nomad_cli.Nomad(real.binary, version, stack)

        def nomad(*words, may_fail=False):
            done = cli(*map(str, words), env={"NOMAD_TOKEN": real.token})
            assert may_fail or done.returncode == 0, done.stderr

        log = stack.directory / "access.log"
        stack.get("/start")
        work(nomad, real, home / "shop.nomad.hcl")
        stack.get("/end")
        wait_until(lambda: '"/end"' in log.read_text())
        lines = re.findall(r'method=GET path="(/v1/\S*)".*answered_by=(\w+)',
                           log.read_text().partition('"/start"')[2])
    forwarded = collections.Counter(re.sub(r"[0-9a-f-]{36}", ":id", path)
                                    for path, answerer in lines if answerer == "nomad")
    bench.row(f"of {len(lines)} GETs, answered by the copy",
              100 - 100 * forwarded.total() / len(lines), "%", least=70)
    for path, count in forwarded.most_common():
        print(f"    {count} forwarded: {path}")

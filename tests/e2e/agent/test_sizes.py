"""What an agent does with more than it takes at once."""
import os

from job_runs import await_allocs, messages, register, run, stop_job
from job_specs import batch, group, job, task
from polling import wait_until
from replies import ok


def test_interpolation_is_limited_over_all_of_a_tasks_texts(stack, agent):
    def with_copies(count):
        config = {"command": "/bin/true", "args": ["${BIG}"] * count}
        return task(Config=config, Env={"BIG": "x" * 100_000})
    run(stack, batch(with_copies(10), name="few"), "complete")
    many = run(stack, batch(with_copies(1000), name="many"), "failed")
    assert "over the limit of 6 MiB" in messages(many)[2]

    service = {"Name": "db", "Provider": "nomad", "Tags": [f"{n}${{BIG}}" for n in range(250)]}
    run(stack, job(group(task(Env={"BIG": "x" * 100_000}, Services=[service]))))
    assert 100_000 < len(ok(stack.get("/v1/service/db")).body) < 7 << 20


def test_an_inventory_of_several_pages_removes_just_what_was_purged(stack, new_agent):
    agent = new_agent("--gc-max-allocs", 1000, "--gc-disk-percent", 100).start()
    held = {}
    for name, count in ("purged", 500), ("kept", 20):
        register(stack, batch(task(User="no-such-user"), name=name, Count=count,
                              EphemeralDisk={"SizeMB": 10}))
        held[name] = await_allocs(stack, *["failed"] * count, name=name, timeout=120)
    stop_job(stack, "?purge=true", name="purged")
    kept = {each["ID"] for each in held["kept"]}
    wait_until(lambda: set(os.listdir(agent.directory / "state")) == {*kept, "node.json"})
    assert set(os.listdir(agent.directory / "alloc")) == kept
    assert "does not know" not in agent.log()

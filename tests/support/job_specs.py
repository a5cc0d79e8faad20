"""Job specifications for tests, as small as the API takes them."""

NO_RESTART = {"Attempts": 0, "Mode": "fail"}
NO_RESCHEDULE = {"Attempts": 0, "Unlimited": False}


def task(script="exec sleep 600", name="t", **members):
    return {"Name": name, "Driver": "raw_exec", "Resources": {"CPU": 1, "MemoryMB": 10},
            "Config": {"command": "/bin/sh", "args": ["-c", script]}, **members}


def group(*tasks, name="g", **members):
    return {"Name": name, "Tasks": list(tasks or [task()]), **members}


def job(*groups, name="web", **members):
    return {"ID": name, "TaskGroups": list(groups or [group()]), **members}


def batch(*tasks, name="web", **members):
    """A job whose tasks run once, unless `members` of its group say otherwise."""
    members = {"RestartPolicy": NO_RESTART, "ReschedulePolicy": NO_RESCHEDULE, **members}
    return job(group(*tasks, **members), name=name, Type="batch")


def sized(count=1, memory=10, cpu=1, name="web", **members):
    """A service job. `members` are its group's."""
    return job(group(task(Resources={"CPU": cpu, "MemoryMB": memory}), Count=count, **members),
               name=name)

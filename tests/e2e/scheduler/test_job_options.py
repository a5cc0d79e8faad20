"""Jobs that Nomad 1.11.3 accepts, and the options that come with a job."""
import base64

from acl_records import put_namespace
from durations import SECOND
from job_runs import await_allocs, register, run
from job_specs import batch, group, job, task
from polling import wait_until
from replies import ok
from streams import of_alloc


def stored(stack, name="web"):
    return ok(stack.get(f"/v1/job/{name}")).json()


def fault_in(stack, spec):
    return ok(stack.put("/v1/validate/job", {"Job": spec})).json()["Error"]


def checked(port="p", **members):
    check = {"Type": "http", "Path": "/", "Interval": SECOND, "Timeout": SECOND, **members}
    return job(group(Networks=[{"DynamicPorts": [{"Label": "p"}]}], Services=[
        {"Name": "s", "Provider": "nomad", "PortLabel": port, "Checks": [check]}]))


def test_what_nomad_accepts_is_valid(stack):
    shared = [{"Label": label, "Value": 80, "IgnoreCollision": True} for label in "ab"]
    for spec in [
            job(group(task(RestartPolicy={"Attempts": 100, "Delay": 30 * SECOND}))),
            job(group(task(RestartPolicy={"Attempts": 0, "Mode": "delay"}))),
            job(group(task(RestartPolicy={"Interval": SECOND}))),
            job(group(RestartPolicy={"Attempts": -1})),
            job(group(ReschedulePolicy={"Attempts": -1, "Unlimited": False})),
            job(group(task(Config={"command": "/bin/true", "work_dir": ""}))),
            job(group(Networks=[{"ReservedPorts": shared}])),
            checked(Protocol="HTTPS"), checked(CheckRestart={"Limit": 0})]:
        assert fault_in(stack, spec) == "", spec


def test_what_cannot_work_is_still_refused(stack):
    for spec, phrase in [
            (job(group(RestartPolicy={"Attempts": 100, "Delay": 30 * SECOND})), "do not fit"),
            (job(group(task(RestartPolicy={"Mode": "always"}))), "restart.mode"),
            (job(group(task(Config={"command": "/bin/true", "work_dir": "local"}))), "absolute"),
            (job(group(task(DispatchPayload={"File": "../../x"}))), "inside the task's directory"),
            (job(group(task(Lifecycle={"Hook": "prestart"}))), "without a lifecycle block"),
            (batch(task(Lifecycle={"Hook": "poststop"})), "without a lifecycle block"),
            (checked(Path="http://localhost/"), "not a whole URL"),
            (checked(port="absent"), "has no port"),
            (checked(CheckRestart={"Limit": 1}), "check_restart is not supported")]:
        assert phrase in fault_in(stack, spec)


def test_zeros_get_nomads_defaults(stack):
    register(stack, job(group(task(KillTimeout=0), Count=0), Update={"MaxParallel": 0}))
    assert stored(stack)["TaskGroups"][0]["Tasks"][0]["KillTimeout"] == 5 * SECOND
    assert stored(stack)["Update"]["Stagger"] == 0


def test_a_check_may_have_a_port_number_and_a_path_without_a_slash(stack, agent):
    alloc = run(stack, checked(port=str(stack.port), Path="v1/agent/health"))
    wait_until(lambda: [each["Status"] for each in ok(
        stack.get(of_alloc(alloc, "checks"))).json().values()] == ["success"])
    assert [each["Port"] for each in ok(stack.get("/v1/service/s")).json()] == [stack.port]


def test_a_batch_group_needs_no_main_task(stack, agent):
    hooks = "prestart", "poststart"
    register(stack, job(*(group(task("echo ran", Lifecycle={"Hook": hook}), name=hook)
                          for hook in hooks), Type="batch"))
    for alloc in await_allocs(stack, *["complete"] * len(hooks)):
        assert agent.output(alloc) == "ran\n"


def test_a_payloads_path_is_read_as_nomad_reads_it(stack, agent):
    places = {"/x": "local/x", "a/../x": "local/x", "../x": "x", "": None}
    tasks = [task("true", f"t{number}", DispatchPayload={"File": file})
             for number, file in enumerate(places)]
    register(stack, {**batch(*tasks), "ParameterizedJob": {}})
    child = ok(stack.put("/v1/job/web/dispatch", {"Payload": base64.b64encode(b"hi").decode()}))
    [alloc] = await_allocs(stack, "complete", name=child.json()["DispatchedJobID"])
    for each, place in zip(tasks, places.values()):
        assert not place or agent.path(alloc, each["Name"], place).read_text() == "hi"


def test_resources_are_preserved_for_the_tasks_that_the_job_had(stack):
    def sized(cpu, *groups):
        return job(*(group(*(task(name=each, Resources={"CPU": cpu}) for each in tasks),
                           name=name, Count=0) for name, tasks in groups))

    def cpus(spec):
        ok(stack.put("/v1/jobs", {"Job": spec, "PreserveResources": True}))
        return [(each["Name"], [(one["Name"], one["Resources"]["CPU"]) for one in each["Tasks"]])
                for each in stored(stack)["TaskGroups"]]

    assert cpus(sized(11, ("g", "t"))) == [("g", [("t", 11)])]
    assert cpus(sized(22, ("g", "t"))) == [("g", [("t", 11)])] and stored(stack)["Version"] == 0
    assert cpus(sized(22, ("h", "t"), ("g", "ut"))) == [
        ("h", [("t", 22)]), ("g", [("u", 22), ("t", 11)])]


def test_a_jobs_source_is_kept_until_another_replaces_it(stack):
    def submit(priority, source):
        return ok(stack.put("/v1/jobs", {"Job": job(group(Count=0), Priority=priority),
                                         "Submission": source})).json()

    def source(version):
        return stack.get(f"/v1/job/web/submission?version={version}")

    given = {"Format": "hcl2", "Source": "job {}", "VariableFlags": {"x": "2"}, "Variables": ""}
    index = submit(1, given)["JobModifyIndex"]
    assert ok(source(0)).json() == {**given, "JobID": "web", "JobModifyIndex": index,
                                    "Namespace": "default", "Version": 0}
    ok(stack.delete("/v1/job/web"))
    assert ok(source(1)).json()["Source"] == "job {}"
    assert source(0).text == "allocd does not support job versions"
    assert (source(2).status, source("x").status) == (404, 400)

    assert "not kept" in submit(2, {"Source": "x" * 2**20})["Warnings"]
    assert source(2).status == 404
    submit(3, given)
    ok(stack.delete("/v1/job/web?purge=true"))
    submit(1, None)
    assert source(0).status == 404


def test_a_namespace_limits_drivers_and_network_modes(stack):
    spec = job(group(Count=0, Networks=[{}]), Namespace="prod")
    for rules, what in [({"DisabledTaskDrivers": ["raw_exec"]}, 'task driver "raw_exec"'),
                        ({"EnabledTaskDrivers": ["docker"]}, 'task driver "raw_exec"'),
                        ({"DisabledNetworkModes": ["host"]}, 'group network mode "host"'),
                        ({"EnabledNetworkModes": ["bridge"]}, 'group network mode "host"')]:
        put_namespace(stack, "prod", Capabilities=rules)
        reply = stack.put("/v1/jobs", {"Job": spec})
        assert reply.status == 400
        assert reply.text == f'used {what} is not allowed in namespace "prod"'
        assert fault_in(stack, spec) == reply.text
    put_namespace(stack, "prod", Capabilities={"EnabledTaskDrivers": ["raw_exec"],
                                               "EnabledNetworkModes": []})
    register(stack, spec)

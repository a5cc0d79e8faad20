"""What an agent reports, and what it does when a call fails."""
from job_runs import allocs_of, await_allocs, await_status, fetch, register, run
from job_specs import group, job, task
from polling import wait_until
from private_schema.nodes import (failing_node_fetches, failing_node_reports, failing_node_watches,
                                  refusing_reported_services)


def test_the_network_status_is_what_nomad_gives_for_the_hosts_network(stack, agent):
    register(stack, job(group(), group(name="h", Networks=[{"DynamicPorts": [{"Label": "a"}]}])))
    for alloc in await_allocs(stack, "running", "running"):
        assert fetch(stack, alloc)["NetworkStatus"] == {
            "Address": "", "AddressIPv6": "", "DNS": None, "InterfaceName": ""}


def test_a_watch_that_fails_is_logged_once_and_so_is_its_recovery(stack, new_agent):
    with failing_node_watches(stack) as await_failures:
        agent = new_agent().start()
        await_failures(3)
    run(stack, job())
    wait_until(lambda: "watching the node's allocations again" in agent.log())
    assert agent.log().count("cannot watch the node's allocations") == 1


def with_one_bad(stack, agent):
    """Has the agent meet two allocations at once, and gives the one of the job `bad`."""
    for name in "bad", "web":
        register(stack, job(name=name))
        await_allocs(stack, "pending", name=name)
    agent.start()
    await_allocs(stack, "running")
    return allocs_of(stack, "bad")[0]


def test_an_allocation_that_cannot_be_fetched_holds_up_no_other(stack, agent):
    assert agent.stop() == 0
    with failing_node_fetches(stack, job="bad"):
        bad = with_one_bad(stack, agent)
    await_status(stack, bad, "running")
    assert agent.log().count(f'cannot fetch an allocation; trying on" alloc="{bad["ID"]}"') == 1
    assert "fetched an allocation" in agent.log()


def test_a_report_that_fails_holds_up_no_other(stack, agent):
    assert agent.stop() == 0
    with failing_node_reports(stack, job="bad") as await_failures:
        bad = with_one_bad(stack, agent)
        await_failures(4)
    await_status(stack, bad, "running")
    wait_until(lambda: "the server takes a report again" in agent.log())
    assert agent.log().count("the server refuses a report") == 1


def test_a_status_arrives_although_its_services_are_refused(stack, agent):
    with refusing_reported_services(stack):
        alloc = run(stack, job(group(task(Services=[{"Name": "db", "Provider": "nomad"}]))))
    assert alloc["TaskStates"]["t"]["State"] == "running" and "400 planted" in agent.log()

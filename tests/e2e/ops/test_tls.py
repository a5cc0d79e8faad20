"""TLS on each link of an installed allocd, with the right certificate and with wrong ones."""
import ssl

import pytest

from installed_site import certify, running_site
from job_runs import run
from job_specs import job
from polling import wait_until
from private_schema.nodes import node_address
from replies import ok
from stack import run_allocd
from streams import of_files


@pytest.fixture(scope="module")
def site():
    with running_site() as site:
        certify(site.tls, "other-ca")
        certify(site.tls, "agent", "ca", "DNS:agent.allocd")
        certify(site.tls, "stranger", "other-ca", "DNS:agent.allocd")
        yield site


@pytest.fixture
def stack(site):
    """For the fixtures `nomad` and `new_agent`."""
    site.empty()
    return site


def showing(site, name):
    return ("--tls-ca", site.tls / "ca.pem", "--tls-cert", site.tls / f"{name}.pem",
            "--tls-key", site.tls / f"{name}.key")


def refusal(agent):
    assert agent.launch().process.wait(timeout=30) == 1
    return agent.log()


def test_the_cli_reaches_a_task_with_tls_on_every_link(stack, new_agent, nomad):
    new_agent(*showing(stack, "agent")).start()
    alloc = run(stack, job())
    assert node_address(stack).startswith("https:")
    done = nomad("alloc", "exec", "-i=false", alloc["ID"], "/bin/sh", "-c", "echo hello; exit 3")
    assert (done.stdout, done.returncode) == ("hello\n", 3), done.stderr


def test_a_client_that_trusts_another_ca_refuses_nginx(stack, nomad):
    done = nomad("namespace", "list", env={"NOMAD_CACERT": str(stack.tls / "other-ca.pem")})
    assert done.returncode == 1 and "certificate signed by unknown authority" in done.stderr
    with pytest.raises(ssl.SSLCertVerificationError):
        stack.get("/v1/namespaces", ca="other-ca")


@pytest.mark.parametrize("ca, host, cause", [
    ("other-ca", "127.0.0.1", "unable to get local issuer certificate"),
    (None, "127.0.0.1", "unable to get local issuer certificate"),
    ("ca", "localhost", "certificate subject name")])
def test_an_agent_does_not_register_with_an_nginx_that_it_cannot_verify(
        stack, new_agent, ca, host, cause):
    trust = ["--tls-ca", stack.tls / f"{ca}.pem"] if ca else []
    agent = new_agent("--server", f"https://{host}:{stack.port}", *trust).launch()
    wait_until(lambda: "no contact" in agent.log(), what="the agent's complaint")
    assert cause in agent.log()
    assert ok(stack.get("/v1/nodes")).json() == []


@pytest.mark.parametrize("name, cause", [
    ("stranger", "upstream SSL certificate verify error"),
    ("postgres", 'upstream SSL certificate does not match "agent.allocd"')])
def test_nginx_refuses_an_agent_with_a_wrong_certificate(stack, new_agent, name, cause):
    new_agent(*showing(stack, name)).start()
    reply = stack.get(of_files(run(stack, job()), "ls") + "&private-words")
    assert reply.status == 502 and "its certificate is wrong" in reply.text
    wait_until(lambda: cause in stack.log(), what="the cause")
    assert "private-words" not in stack.log()


def test_an_agent_refuses_a_key_that_is_not_its_certificates(stack, new_agent):
    agent = new_agent(*showing(stack, "agent"), "--tls-key", stack.tls / "stranger.key")
    assert "are not a certificate and its key" in refusal(agent)
    assert "give both" in refusal(new_agent("--tls-cert", stack.tls / "agent.pem"))


def test_an_agent_refuses_plain_http_beyond_loopback_unless_allowed(stack, new_agent):
    # 127.0.0.1 in a spelling that the agent does not take for loopback, so nothing leaves the host.
    settings = "--tls-ca", stack.tls / "ca.pem", "--address", "::ffff:127.0.0.1"
    assert "give --tls-cert and --tls-key, or else --allow" in refusal(new_agent(*settings))
    # It gets past that check, as far as binding a port that it cannot have.
    allowed = new_agent(*settings, "--allow-plain-http", "--agent-port", stack.port)
    assert "cannot listen on" in refusal(allowed)


def test_an_agent_refuses_a_plain_http_server_beyond_loopback(stack, tmp_path):
    done = stack.run("agent", "--dir", tmp_path, "--server",
                     f"http://[::ffff:127.0.0.1]:{stack.port}")
    assert done.returncode and "give an https address, or else --allow-plain-http" in done.stderr


def test_an_agent_refuses_a_plain_http_vault_beyond_loopback_unless_allowed(stack, new_agent):
    # With no job, nothing connects to it.
    vaults = f"https://127.0.0.1:{stack.port},east=http://[::ffff:127.0.0.1]:{stack.port}"
    settings = *showing(stack, "agent"), "--vault", vaults
    assert "vault: ::ffff:127.0.0.1 is not on loopback" in refusal(new_agent(*settings))
    new_agent(*settings, "--allow-plain-http").start()


def test_workers_reach_postgresql_over_tls(stack):
    assert stack.sql("""SELECT DISTINCT application_name, ssl FROM pg_stat_ssl
                          JOIN pg_stat_activity USING (pid) WHERE usename = 'allocd' ORDER BY 1
                     """) == [("allocd listener", True), ("allocd serve", True)]


@pytest.mark.parametrize("change, cause", [
    ("sslrootcert={tls}/other-ca.pem", "certificate verify failed"),
    ("host=db.example hostaddr=127.0.0.1", 'does not match host name "db.example"'),
    ("sslmode=disable", "no encryption")])
def test_commands_say_why_tls_to_postgresql_failed(stack, tmp_path, change, cause):
    database = f"{stack.database} {change.format(tls=stack.tls)}"
    done = run_allocd("migrate", "--database", database)
    assert done.returncode == 1 and cause in done.stderr

    seen = len(stack.log())
    worker = stack.spawn(stack.binary, "serve", "--socket", tmp_path / "s", "--database", database)
    # PostgreSQL writes to this log too.
    wait_until(lambda: any("level=" in line and cause in line.replace("\\", "")
                           for line in stack.log()[seen:].splitlines()), what="the worker's cause")
    worker.terminate()
    assert worker.wait(timeout=30) == 0

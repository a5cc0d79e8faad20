"""The ACL bootstrap, which makes the first management token."""
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from bare_server import serving
from nomad_cli import Nomad
from polling import wait_until
from private_schema.counter import lock_counter
from replies import field, names_of, ok, printed

BOOTSTRAP, LIST = "/v1/acl/bootstrap", "/v1/acl/tokens"
CHOSEN = "2B778DD9-f5f1-6f29-b4b4-9a5fa948757a"


def test_the_cli_bootstraps_once_and_again_after_a_reset(nomad, bare):
    nomad = Nomad(nomad.path, nomad.version, bare)
    assert bare.get(LIST).status == 403

    first = json.loads(printed(nomad("acl", "bootstrap", "-json")))
    again = nomad("acl", "bootstrap")
    assert (first["Name"], first["Global"]) == ("Bootstrap Token", True)
    assert f"400 (ACL bootstrap already done (reset index: {first['CreateIndex']}))" in again.stderr

    bare.sql("SELECT allocd.reset_acl_bootstrap()")
    second = field(printed(nomad("acl", "bootstrap")), "Secret ID")
    assert nomad("acl", "bootstrap").returncode == 1
    assert len(names_of(bare.get(LIST, token=first["SecretID"]))) == 2

    printed(nomad("acl", "token", "delete", first["AccessorID"], env={"NOMAD_TOKEN": second}))
    assert bare.get(LIST, token=first["SecretID"]).status == 403


def test_the_cli_bootstraps_with_a_secret_from_a_file(nomad, bare, tmp_path):
    (tmp_path / "secret").write_bytes(f"{CHOSEN}\r\n".encode())
    nomad = Nomad(nomad.path, nomad.version, bare)
    output = printed(nomad("acl", "bootstrap", tmp_path / "secret"))

    assert field(output, "Secret ID") == CHOSEN
    assert bare.get(LIST, token=CHOSEN).status == 200


def test_a_refused_bootstrap_is_not_used_up_and_does_not_quote_the_secret(bare):
    refused = bare.put(BOOTSTRAP, {"BootstrapSecret": "hunter2"})
    assert (refused.status, refused.text) == (400,
                                              "invalid acl token: BootstrapSecret must be a UUID")
    ok(bare.put(BOOTSTRAP, {"BootstrapSecret": CHOSEN}))

    bare.sql("SELECT allocd.reset_acl_bootstrap()")
    taken = bare.put(BOOTSTRAP, {"BootstrapSecret": CHOSEN})
    assert (taken.status, taken.text) == (400, "invalid acl token: another token has this secret")
    ok(bare.put(BOOTSTRAP, token="a token that is not looked at"))


def test_of_concurrent_bootstraps_one_wins(bare):
    blocked = ("SELECT count(*) FROM pg_stat_activity "
               "WHERE datname = current_database() AND wait_event_type = 'Lock'")
    with serving(bare.database) as second, ThreadPoolExecutor(8) as pool:
        with closing(bare.connect()) as holder:
            lock_counter(holder)
            replies = pool.map(lambda worker: worker.put(BOOTSTRAP), [bare, second] * 4)
            wait_until(lambda: bare.sql(blocked) == [(2,)], what="both workers to be under way")

    won, *lost = sorted(replies, key=lambda reply: reply.status)
    assert [reply.status for reply in lost] == [400] * 7
    assert len(ok(bare.get(LIST, token=ok(won).json()["SecretID"])).json()) == 1

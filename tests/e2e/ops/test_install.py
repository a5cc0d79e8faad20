"""What `make install` leaves, and that the manual covers the binary. See also scripts/package."""
import re
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from installed_site import InstalledSite, call, certify, installation, make
from job_runs import run
from job_specs import job
from stack import ROOT, run_allocd


@pytest.fixture(scope="module")
def prefix():
    with installation() as prefix:
        yield prefix


def files_in(directory):
    return sorted(path for path in directory.rglob("*") if path.is_file())


def commands():
    return re.findall(r"^  (\w+) ", run_allocd("help").stdout, re.M)


def settings_of(command):
    names = set(re.findall(r"^  --([a-z-]+)", run_allocd(command, "--help").stdout, re.M))
    assert len(names) > 1
    return names - {"config"}


def sections(text, heading):
    before, *rest = re.split(heading, text, flags=re.M)
    return {None: before, **dict(zip(rest[::2], rest[1::2]))}


def test_the_installed_dev_runs_a_job(prefix, new_stack):
    stack = new_stack(binary=prefix / "bin/allocd", agent=True, workers=1).start(cwd="/")
    assert run(stack, job())["ClientStatus"] == "running"


def test_the_example_the_man_pages_and_the_docs_name_every_setting(prefix):
    example = sections((prefix / "etc/allocd/allocd.conf").read_text(), r"^\[(\w+)\]")
    page = sections((prefix / "share/man/man5/allocd.conf.5").read_text().replace("\\-", "-"),
                    r"^\.SH \[(\w+)\]")
    docs = sections((ROOT / "docs/operating/commands.md").read_text(), r"^## (?:allocd )?(\w+)")
    assert "serve" in commands()
    for command in commands():
        settings = settings_of(command)
        own, common = (set(re.findall(r"^#?([a-z-]+) =", example.get(part, ""), re.M))
                       for part in (command, None))
        assert own | (common & settings) == settings, command
        assert set(re.findall(r"^\.TP\n\\fB([a-z-]+)", page[command], re.M)) == settings, command
        assert set(re.findall(r"`--([a-z-]+)", docs[command])) >= settings, command
        assert re.search(rf"^\.BI? {command}\b", (prefix / "share/man/man1/allocd.1").read_text(),
                         re.M)


def test_the_example_is_valid_with_every_line_in_force(prefix, tmp_path):
    text = re.sub(r"^#(?=[a-z])", "", (prefix / "etc/allocd/allocd.conf").read_text(), flags=re.M)
    (tmp_path / "conf").write_text(text)
    done = run_allocd("keygen", "--config", tmp_path / "conf", tmp_path / "key")
    assert done.returncode == 0, done.stderr


def test_the_readme_lists_every_page_of_the_docs():
    listed = set(re.findall(r"^\| \[.*\]\(docs/(.*)\) \|", (ROOT / "README.md").read_text(), re.M))
    assert listed >= {str(path.relative_to(ROOT / "docs")) for path in ROOT.glob("docs/*/*.md")}


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="NOT TESTED without systemd")
def test_systemd_accepts_the_units(prefix):
    units = files_in(prefix / "lib/systemd/system")
    assert len(units) == 6
    done = call("systemd-analyze", "verify", "--man=no", *units)
    assert "allocd" not in done.stdout + done.stderr
    assert [unit.name for unit in units if "\nUser=allocd\n" in unit.read_text()] == [
        "allocd-errorlog.service", "allocd-mirror.service", "allocd-worker@.service"]


def test_nginx_does_not_start_without_the_means_to_verify_agents():
    with installation() as prefix, ExitStack() as cleanup:
        site = InstalledSite(prefix, cleanup)
        certify(site.tls, "ca")
        certify(site.tls, "nginx", "ca", "IP:127.0.0.1")
        call(*site.nginx_command(), "-t")
        for needed in site.tls / "ca.pem", site.etc / "nginx/node-tls.conf":
            needed.unlink()
            done = subprocess.run([*site.nginx_command(), "-t"], capture_output=True, text=True,
                                  timeout=30)
            assert done.returncode == 1 and str(needed) in done.stderr


def test_an_edited_configuration_outlasts_install_and_uninstall(tmp_path):
    prefix, stage = tmp_path / "prefix", tmp_path / "stage"
    make("install", prefix, f"DESTDIR={stage}")
    assert not prefix.exists()
    assert not [path for path in files_in(stage) if bytes(stage) in path.read_bytes()]

    edited = stage / prefix.relative_to("/") / "etc/allocd/allocd.conf"
    edited.write_text("region = west\n")
    make("install", prefix, f"DESTDIR={stage}")
    make("uninstall", prefix, f"DESTDIR={stage}")
    assert files_in(stage) == [edited] and edited.read_text() == "region = west\n"

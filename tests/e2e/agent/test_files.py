"""Reading an allocation's files and logs."""
import base64
import http.client
import os
import subprocess

import pytest

import nomad_cli
from acl_records import client, may
from job_runs import await_event, run
from job_specs import group, job, task
from polling import wait_until
from replies import ok, printed
from streams import frames_of, of_files, open_stream

READS = "cat", "readat", "stream"


@pytest.fixture
def alloc(stack, agent):
    alloc = run(stack, job(group(task("echo one; echo two; echo oh >&2; exec sleep 600"))))
    wait_until(lambda: agent.output(alloc, stream="stderr") and "two" in agent.output(alloc))
    agent.path(alloc, "t/local/digits").write_text("0123456789")
    return alloc


def data_of(frame):
    return base64.b64decode(frame["Data"])


def next_news(frames):
    return next(frame for frame in frames if frame)


def test_files_are_listed_described_and_read(stack, agent, alloc):
    def get(action, **query):
        return ok(stack.get(of_files(alloc, action, **query)))

    agent.path(alloc, "t/local/digits").chmod(0o640)
    os.utime(agent.path(alloc, "t/local/digits"), (0, 86400))
    entry = {"FileMode": "-rw-r-----", "IsDir": False, "ModTime": "1970-01-02T00:00:00Z",
             "Name": "digits", "Size": 10}
    assert [(each["Name"], each["IsDir"]) for each in get("ls").json()] == [
        ("alloc", True), ("t", True)]
    assert get("ls", path="t/local").json() == [entry]
    assert get("stat", path="/t/local/digits").json() == {
        **entry, "ContentType": "text/plain; charset=utf-8"}
    assert get("cat", path="t/../t/local/digits").text == "0123456789"
    assert get("readat", path="t/local/digits", offset=2, limit=3).text == "234"
    assert get("readat", path="t/local/digits", offset=8, limit=2**63 - 1).text == "89"
    assert get("readat", path="t/local/digits", offset=11).text == ""


def test_a_mistake_has_its_own_status(stack, alloc):
    for action, query, status, phrase in [
            ("cat", {}, 400, "must provide a file name"),
            ("cat", {"path": "alloc"}, 400, 'file "alloc" is a directory'),
            ("stat", {"path": "absent"}, 404, "no such file or directory"),
            ("ls", {"path": "t/local/digits"}, 400, "not a directory"),
            ("readat", {"path": "t/local/digits", "offset": "x"}, 400, "error parsing offset"),
            ("stream", {"path": "t/local/digits", "origin": "x"}, 400, "origin must be"),
            ("logs", {"type": "stdout"}, 400, "must provide task name"),
            ("logs", {"task": "t"}, 400, "must provide log type (stdout/stderr)"),
            ("logs", {"task": "../x", "type": "stdout"}, 400, 'unknown task name "../x"')]:
        reply = stack.get(of_files(alloc, action, **query))
        assert reply.status == status and phrase in reply.text, (action, query, reply.text)


def test_no_path_or_link_leads_out(stack, agent, alloc):
    local = agent.path(alloc, "t/local")
    (agent.directory / "outside").write_text("planted")
    (local / "absolute").symlink_to(agent.directory / "outside")
    (local / "relative").symlink_to("../../../../outside")
    (local / "folder").symlink_to(agent.directory)
    (local / "inside").symlink_to("digits")
    for path in "../../outside", "t/local/absolute", "t/local/relative", "t/local/folder/outside":
        for action in *READS, "stat", "ls":
            reply = stack.get(of_files(alloc, action, path=path))
            assert (reply.status, reply.text) == (400, "Path escapes the alloc directory")
    assert ok(stack.get(of_files(alloc, "cat", path="t/local/inside"))).text == "0123456789"


def test_secrets_are_refused_however_they_are_reached(stack, agent, alloc):
    agent.path(alloc, "t/secrets/key").write_text("planted")
    agent.path(alloc, "t/local/file").symlink_to("../secrets/key")
    agent.path(alloc, "alloc/data/task").symlink_to("../../t")
    for path in ["t/secrets/key", "t/secrets", "/t//./secrets/key", "t/SECRETS/key", "t/local/file",
                 "t/local/../secrets/key", "alloc/data/task/secrets/key", "t/secrets/absent"]:
        for action in *READS, "stat", "ls":
            reply = stack.get(of_files(alloc, action, path=path))
            assert reply.status == 403 and "Reading secret file prohibited" in reply.text
    assert stack.put("/v1/jobs", {"Job": job(group(task(name="alloc")))}).status == 400


def test_a_fifo_blocks_nothing_and_a_log_is_never_a_link(stack, agent, alloc):
    os.mkfifo(agent.path(alloc, "alloc/logs/t.stdout.1"))
    agent.path(alloc, "alloc/logs/t.stdout.2").symlink_to("../../t/local/digits")
    for action in READS:
        assert stack.get(of_files(alloc, action, path="alloc/logs/t.stdout.1")).status == 400
    described = ok(stack.get(of_files(alloc, "stat", path="alloc/logs/t.stdout.1"))).json()
    assert described["FileMode"].startswith("p")
    path = of_files(alloc, "logs", task="t", type="stdout", plain="true")
    assert ok(stack.get(path)).text == "one\ntwo\n"


def test_logs_span_their_rotated_files(stack, agent, alloc):
    def logs(**query):
        return ok(stack.get(of_files(alloc, "logs", task="t", type="stdout", **query)))

    assert logs().json() == {"Data": "b25lCnR3bwo=", "File": "alloc/logs/t.stdout.0", "Offset": 8}
    agent.path(alloc, "alloc/logs/t.stdout.2").write_text("three\n")
    agent.path(alloc, "alloc/logs/t.stdout.10").write_text("four\n")
    whole = "one\ntwo\nthree\nfour\n"
    for offset in range(len(whole) + 2):
        assert logs(plain="true", offset=offset).text == whole[offset:]
        assert logs(plain="true", offset=offset + 1, origin="end").text == whole[-offset - 1:]
    assert logs(plain="true", offset=0, origin="end").text == "four\n"


def test_a_followed_log_has_heartbeats_and_ends_with_its_token(stack, agent, alloc):
    token = client(stack, may("default", "read-logs"))
    path = of_files(alloc, "logs", task="t", type="stdout", follow="true")
    with (open_stream(stack, path, token.secret) as reply,
          open_stream(stack, path + "&plain=true&origin=end", token.secret) as plain):
        frames = frames_of(reply)
        assert data_of(next(frames)) == plain.read(8) == b"one\ntwo\n"
        assert next(frames) == {}
        agent.path(alloc, "alloc/logs/t.stdout.1").write_text("three\n")
        assert data_of(next_news(frames)) == plain.read(6) == b"three\n"

        ok(stack.delete(f"/v1/acl/token/{token.accessor}"))
        with pytest.raises(http.client.IncompleteRead):
            assert not any(frame for frame, _ in zip(frames, range(20)))
        with pytest.raises(http.client.IncompleteRead):
            plain.read()


def test_a_streamed_file_tells_of_growth_truncation_and_deletion(stack, agent, alloc):
    file = agent.path(alloc, "t/local/digits")
    path = of_files(alloc, "stream", path="t/local/digits", origin="end", offset=2)
    with open_stream(stack, path) as reply:
        frames = frames_of(reply)
        assert data_of(next_news(frames)) == b"89"
        with file.open("a") as end:
            end.write("ab")
        assert next_news(frames) == {"Data": "YWI=", "File": "t/local/digits", "Offset": 12}
        os.truncate(file, 0)
        assert next_news(frames)["FileEvent"] == "file truncated"
        file.unlink()
        assert [frame["FileEvent"] for frame in frames if frame] == ["file deleted"]


def test_the_cli_reads_logs_and_files(nomad, agent, alloc):
    def out(command, *options, path=()):
        return printed(nomad("alloc", command, *options, alloc["ID"][:8], *path))

    assert out("logs") == "one\ntwo\n"
    assert out("logs", "-stderr") == "oh\n"
    assert out("logs", "-tail", "-c", "4") == "two\n"
    assert "digits" in out("fs", path=["t/local"])
    assert "text/plain" in out("fs", "-stat", path=["t/local/digits"])
    assert out("fs", path=["t/local/digits"]) == "0123456789"
    assert out("fs", "-tail", "-c", "3", path=["t/local/digits"]) == "789"
    with subprocess.Popen(["timeout", "30", nomad.path, "alloc", "logs", "-f", "-stdout",
                           alloc["ID"]], env={**nomad_cli.environment(), **nomad.stack.env},
                          stdout=subprocess.PIPE) as follower:
        assert follower.stdout.read(8) == b"one\ntwo\n"
        agent.path(alloc, "alloc/logs/t.stdout.1").write_text("three\n")
        assert follower.stdout.read(6) == b"three\n"
        follower.terminate()


def test_following_both_streams_starts_with_what_was_written(nomad, alloc):
    with subprocess.Popen(["timeout", "30", nomad.path, "alloc", "logs", "-f", "-job", "web"],
                          env={**nomad_cli.environment(), **nomad.stack.env},
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as follower:
        assert (follower.stdout.read(8), follower.stderr.read(3)) == (b"one\ntwo\n", b"oh\n")
        follower.terminate()


def test_a_task_has_no_log_until_it_starts_or_if_logs_are_disabled(stack, agent):
    alloc = run(stack, job(group(task(name="silent"),
                                 task(name="off", LogConfig={"Disabled": True}),
                                 task(name="later", Lifecycle={"Hook": "poststop"}))))
    for name in "silent", "off":
        await_event(stack, alloc, "Started", name)
    assert ok(stack.get(of_files(alloc, "logs", task="silent", type="stdout"))).text == ""
    for name, text in [("later", 'task "later" not started yet. No logs available'),
                       ("off", 'log entry for task "off" and log type "stderr" not found')]:
        for follow in "true", "false":
            reply = stack.get(of_files(alloc, "logs", task=name, type="stderr", follow=follow))
            assert (reply.status, reply.text) == (404, text)


def test_a_streamed_file_starts_again_if_it_is_too_short_and_ends_when_moved(stack, agent, alloc):
    with open_stream(stack, of_files(alloc, "stream", path="t/local/digits", offset=30)) as reply:
        frames = frames_of(reply)
        assert next_news(frames) == {"File": "t/local/digits", "FileEvent": "file truncated"}
        assert data_of(next_news(frames)) == b"0123456789"
        agent.path(alloc, "t/local/digits").rename(agent.path(alloc, "t/local/old"))
        assert [frame["FileEvent"] for frame in frames if frame] == ["file deleted"]


def test_a_file_is_described_by_its_content_and_never_served_as_a_page(stack, agent, alloc):
    text, binary = "text/plain; charset=utf-8", "application/octet-stream"
    for content, described, served in [(b"", binary, text), (b"a\x01", binary, binary),
                                       (b"\x1b[1m", text, text), (b"<bold>", text, text),
                                       (b" <HTML>", "text/html; charset=utf-8", text),
                                       (b"\x1f\x8b\x08", "application/x-gzip", binary),
                                       (b"%PDF-1.7", "application/pdf", binary)]:
        agent.path(alloc, "t/file").write_bytes(content)
        assert stack.get(of_files(alloc, "stat", path="t/file")).json()["ContentType"] == described
        assert stack.get(of_files(alloc, "cat", path="t/file")).headers["Content-Type"] == served
    for path, name in ("/", alloc["ID"]), ("t/local/..", "t"):
        assert ok(stack.get(of_files(alloc, "stat", path=path))).json()["Name"] == name

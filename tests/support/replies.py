"""Checks on what the API and the CLI answer."""
import re


def ok(reply):
    assert reply.status == 200, reply.text
    return reply


def printed(done):
    """The output of a CLI command that must have succeeded."""
    assert done.returncode == 0, done.stderr
    return done.stdout


def one_fault(heading, fault):
    return f"{heading}: 1 error occurred:\n\t* {fault}\n\n"


def names_of(reply):
    return [row["Name"] for row in ok(reply).json()]


def ids_of(reply):
    return [row["ID"] for row in ok(reply).json()]


def json_of(reply):
    """None for a success without a body."""
    return reply.json() if ok(reply).body else None


def field(output, name):
    """From the CLI's line `name = value`."""
    return re.search(rf"^{name} +=(.*)$", output, re.MULTILINE)[1].strip()


def outcome(reply):
    return reply.status, reply.text

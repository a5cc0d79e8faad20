"""Checks on what the API and the CLI answer."""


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

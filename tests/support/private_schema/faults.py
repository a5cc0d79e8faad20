"""Making a table or a function fail."""
from contextlib import contextmanager

from polling import wait_until
from private_schema.queries import first


@contextmanager
def checking(db, table, condition, *params):
    db.sql(f"ALTER TABLE {table} ADD CONSTRAINT planted CHECK ({condition}) NOT VALID", *params)
    try:
        yield
    finally:
        db.sql(f"ALTER TABLE {table} DROP CONSTRAINT planted")


@contextmanager
def failing(db, function, condition, status=500):
    """Makes an SQL function fail when the condition holds of its arguments. Gives a function that
    waits for a number of failures."""
    text = first(db, "SELECT pg_get_functiondef(%s::regproc)", function)
    db.sql(text.replace("\nBEGIN\n", f"""\nBEGIN
        PERFORM state.fail({status}, 'planted ' || nextval('public.failures'))
          WHERE {condition};\n""", 1) + "; CREATE SEQUENCE public.failures")
    try:
        yield lambda count: wait_until(
            lambda: first(db, "SELECT last_value FROM public.failures") >= count)
    finally:
        db.sql(text + "; DROP SEQUENCE public.failures")

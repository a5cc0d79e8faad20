"""SQL, as an administrator runs it."""
from contextlib import closing

import psycopg2


class Connection(psycopg2.extensions.connection):
    def sql(self, query, *params):
        """Runs it in the open transaction. Returns the rows, as tuples."""
        cursor = self.cursor()
        cursor.execute(query, params or None)
        return cursor.fetchall() if cursor.description is not None else []


class Database:
    def __init__(self, address):
        self.address = address

    def connect(self):
        """For a transaction. The caller closes it."""
        return psycopg2.connect(self.address, connection_factory=Connection)

    def sql(self, query, *params):
        """Runs and commits it on a new connection. Returns the rows, as tuples."""
        with closing(self.connect()) as connection:
            connection.autocommit = True
            return connection.sql(query, *params)

"""One write to a SQLite file."""

from pathlib import Path

from dbloupe.engines.files import file_identity
from dbloupe.engines.sqlite.driver import errors_translated, open_file, values_of
from dbloupe.engines.sqlite.lock import authorize_rows, confine
from dbloupe.engines.writer import TransactionWriter
from dbloupe.model.statement import Statement


class SQLiteWriter(TransactionWriter):
    def __init__(self, file: Path, lock_seconds: float) -> None:
        file_identity(file)
        self._file = file
        with errors_translated(file):
            self._database = open_file(file, "rw", lock_seconds)
            confine(self._database)
            # SQLite enforces a declared key only for a connection that asks it to.
            self._database.execute("PRAGMA foreign_keys = ON")

    def run(self, statement: Statement) -> int:
        database, before = self._database, self._database.total_changes
        with errors_translated(self._file):
            if not database.in_transaction:
                database.execute("BEGIN IMMEDIATE")
            database.set_authorizer(authorize_rows)
            try:
                database.execute(statement.render(), values_of(statement)).close()
            finally:
                database.set_authorizer(None)
            [(rows,)] = database.execute("SELECT changes()")
        # A write to a view changes nothing itself, and all that its triggers do.
        return int(rows or database.total_changes - before)

    def commit(self) -> None:
        with errors_translated(self._file):
            self._database.commit()

    def define(self, sql: str) -> None:
        with errors_translated(self._file):
            self._database.execute(sql)

    def cancel(self) -> None:
        self._database.interrupt()

    def close(self) -> None:
        self._database.close()

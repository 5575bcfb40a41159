"""One write to a DuckDB file, which nobody else can have open meanwhile."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import duckdb

from dbloupe.engines.duckdb.errors import query_error
from dbloupe.engines.duckdb.open_file import hold
from dbloupe.engines.duckdb.options import Options
from dbloupe.engines.duckdb.statements import is_write
from dbloupe.engines.writer import TransactionWriter, not_a_write
from dbloupe.model.deadline import Deadline
from dbloupe.model.statement import Statement


class DuckDBWriter(TransactionWriter):
    def __init__(self, options: Options, deadline: Deadline) -> None:
        self._file = hold(options, deadline, writable=True)
        self._connection = self._file.database.cursor()
        self._connection.begin()

    def run(self, statement: Statement) -> int:
        sql = statement.render(lambda slot: f"${slot + 1}")
        with _errors_translated():
            if not is_write(self._connection, sql):
                raise not_a_write()
            return int(self._connection.execute(sql, list(statement.values)).fetchall()[0][0])

    def commit(self) -> None:
        with _errors_translated():
            self._connection.commit()

    def define(self, sql: str) -> None:
        with _errors_translated():
            self._connection.execute(sql).commit()

    def cancel(self) -> None:
        with suppress(duckdb.ConnectionException):
            self._connection.interrupt()

    def close(self) -> None:
        self._connection.close()
        self._file.release()


@contextmanager
def _errors_translated() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise query_error(error) from None

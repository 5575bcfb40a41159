"""One user of an open DuckDB file."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress

import duckdb

from dbloupe.engines.contract import Session
from dbloupe.engines.duckdb.catalog import DuckDBCatalog
from dbloupe.engines.duckdb.errors import query_error
from dbloupe.engines.duckdb.open_file import hold
from dbloupe.engines.duckdb.options import Options
from dbloupe.engines.duckdb.plans import explain
from dbloupe.engines.duckdb.results import run
from dbloupe.engines.duckdb.stored_code import Definitions
from dbloupe.engines.files import is_still_there
from dbloupe.model.deadline import Deadline
from dbloupe.model.results import Cursor, Plan
from dbloupe.model.statement import Mention, Statement, StoredCode

# The buffer is how far DuckDB works ahead of the rows that have been taken.
_BEFORE_EACH_READ = "SET max_execution_time = {milliseconds}; SET streaming_buffer_size = '256KB'"


class DuckDBSession(Session):
    def __init__(self, options: Options, deadline: Deadline) -> None:
        self._path = options.file
        self._file = hold(options, deadline)
        self._reading: duckdb.DuckDBPyConnection | None = None
        self.catalog = DuckDBCatalog(self, self._file.path)

    def read(self, statement: Statement, enough_rows: int | None = None) -> AbstractContextManager[Cursor]:
        return self.preview(statement, enough_rows, None)

    @contextmanager
    def preview(self, statement: Statement, enough_rows: int | None, enough_chars: int | None) -> Iterator[Cursor]:
        self.deadline.check()
        try:
            # Closing the connection ends its query, and takes along whatever state the statement left in it.
            with closing(self._file.database.cursor()) as self._reading:
                self._reading.execute(_BEFORE_EACH_READ.format(milliseconds=self.deadline.milliseconds_left))
                yield run(self._reading, statement, enough_rows, enough_chars)
        except duckdb.Error as error:
            self._file.broken |= isinstance(error, duckdb.FatalException | duckdb.InternalException)
            raise query_error(error) from None

    def explain(self, statement: Statement, *, analyze: bool, mode: str | None) -> Plan:
        return explain(self, statement, analyze=analyze)

    def stored_code(self, mentions: Collection[Mention]) -> Iterable[StoredCode]:
        self._file.definitions = self._file.definitions or Definitions(self)
        return self._file.definitions.behind(mentions)

    def cancel(self) -> None:
        # The read may have ended already.
        with suppress(duckdb.ConnectionException):
            if self._reading:
                self._reading.interrupt()

    def close(self) -> None:
        self._file.release()

    @property
    def usable(self) -> bool:
        return not self._file.broken and is_still_there(self._path, self._file.opened_as.identity)

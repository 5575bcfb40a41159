"""One read-only connection to a SQLite file."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from dbloupe.engines.contract import Session
from dbloupe.engines.files import file_identity, is_still_there
from dbloupe.engines.sqlite.driver import errors_translated, open_file, values_of
from dbloupe.engines.sqlite.file_catalog import FileCatalog
from dbloupe.engines.sqlite.lock import lock_down
from dbloupe.engines.sqlite.plans import explain
from dbloupe.model.results import Cursor, Plan
from dbloupe.model.statement import Statement


class SQLiteSession(Session):
    def __init__(self, file: Path, lock_seconds: float) -> None:
        self._file = file
        self._identity = file_identity(file)
        self.catalog = FileCatalog(self)
        with errors_translated(self._file):
            self._database = open_file(file, "ro", lock_seconds)
            # SQLite stores whatever bytes it is given as text. One bad value must not fail a whole query.
            self._database.text_factory = lambda data: data.decode("utf-8", "backslashreplace")
            lock_down(self._database, lambda: self.rules)
            # Opening reads nothing, so without this a file that is no database would answer SELECT 1.
            self._database.execute("PRAGMA schema_version").close()

    @contextmanager
    def read(self, statement: Statement, enough_rows: int | None = None) -> Iterator[Cursor]:
        self.deadline.check()
        with errors_translated(self._file), closing(self._database.cursor()) as cursor:
            cursor.execute(statement.render(), values_of(statement))
            yield Cursor([column[0] for column in cursor.description or ()], None, cursor)

    def explain(self, statement: Statement, *, analyze: bool, mode: str | None) -> Plan:
        # EXPLAIN alone never touches the file, and so would not notice an index made since the last read.
        self.fetch("SELECT 1 FROM sqlite_master LIMIT 1")
        return explain(self, statement, analyze=analyze)

    def cancel(self) -> None:
        self._database.interrupt()

    def close(self) -> None:
        self._database.close()

    @property
    def usable(self) -> bool:
        return is_still_there(self._file, self._identity)

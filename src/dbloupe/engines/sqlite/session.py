"""One read-only connection to a SQLite file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from dbloupe.engines.contract import Session
from dbloupe.engines.files import file_identity
from dbloupe.engines.sqlite.errors import error_from_message
from dbloupe.engines.sqlite.file_catalog import FileCatalog
from dbloupe.engines.sqlite.lock import lock_down
from dbloupe.engines.sqlite.plans import explain
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.results import Cursor, Plan
from dbloupe.model.statement import Statement
from dbloupe.model.values import json_text

# Long enough for another program's ordinary commit. SQLite cannot be interrupted while it waits.
_LOCK_WAIT_SECONDS = 2.0
_PRIMARY_CODE = 0xFF


class SQLiteSession(Session):
    def __init__(self, file: Path, deadline: Deadline) -> None:
        self._file = file
        self._identity = file_identity(file)
        self.catalog = FileCatalog(self)
        with self._errors_translated():
            self._database = sqlite3.connect(
                file.absolute().as_uri() + "?mode=ro",
                uri=True,
                timeout=min(_LOCK_WAIT_SECONDS, deadline.seconds_left / 2),
                isolation_level=None,
                # A cached statement would keep the authorizer's old verdict, and a cached EXPLAIN its old plan.
                cached_statements=0,
            )
            # SQLite stores whatever bytes it is given as text. One bad value must not fail a whole query.
            self._database.text_factory = lambda data: data.decode("utf-8", "backslashreplace")
            lock_down(self._database)
            # Opening reads nothing, so without this a file that is no database would answer SELECT 1.
            self._database.execute("PRAGMA schema_version").close()

    @contextmanager
    def read(self, statement: Statement, enough_rows: int | None = None) -> Iterator[Cursor]:
        self.deadline.check()
        values = [json_text(each) if isinstance(each, list | dict) else each for each in statement.positional_values]
        with self._errors_translated(), closing(self._database.cursor()) as cursor:
            cursor.execute(statement.render(), values)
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
        """An open file lives on after it is deleted or replaced, and would serve old data for ever."""
        try:
            return file_identity(self._file) == self._identity
        except LoupeError:
            return False

    @contextmanager
    def _errors_translated(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._translate(error) from None
        except OverflowError:
            message = "a number in params does not fit in SQLite's 64-bit integer"
            raise LoupeError(ErrorKind.INVALID_ARGUMENT, message, "Pass it as a string.") from None
        except MemoryError:
            raise LoupeError(ErrorKind.QUERY_FAILED, "the query needs more memory than SQLite is allowed") from None

    def _translate(self, error: sqlite3.Error) -> LoupeError:
        code = getattr(error, "sqlite_errorcode", 0)
        match code & _PRIMARY_CODE:
            case sqlite3.SQLITE_NOTADB:
                message = f"{self._file} is not a database: it is some other kind of file, or encrypted"
                return LoupeError(ErrorKind.CONNECTION, message)
            case sqlite3.SQLITE_BUSY:
                message = f"{self._file} is locked by another program's write"
                return LoupeError(ErrorKind.BUSY, message, "Try again. In WAL mode a writer does not block readers.")
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_IOERR:
                return LoupeError(ErrorKind.CONNECTION, f"{self._file} is damaged or cannot be read: {error}")
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY if code != sqlite3.SQLITE_READONLY:
                advice = (
                    "A WAL database needs a writable folder, and one left by a crash needs a writer to open it first."
                )
                return LoupeError(ErrorKind.CONNECTION, f"cannot open {self._file} read-only: {error}", advice)
            case sqlite3.SQLITE_TOOBIG:
                return LoupeError(ErrorKind.QUERY_FAILED, f"{error}: a value passes the size limit", "Leave it out.")
        if "number of bindings" in str(error):
            message = "the SQL has a placeholder with no value"
            return LoupeError(ErrorKind.INVALID_ARGUMENT, message, "Write :name, and give name in params.")
        return error_from_message(str(error))

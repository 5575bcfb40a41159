"""Python's `sqlite3`, as both the session and the writer of a file use it."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from dbloupe.engines.sqlite.errors import error_from_message
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.statement import Statement
from dbloupe.model.values import json_text

_PRIMARY_CODE = 0xFF


def open_file(file: Path, mode: Literal["ro", "rw"], lock_seconds: float) -> sqlite3.Connection:
    """In neither mode is a missing file created."""
    # SQLite takes no host in a URI, so the server of a Windows share must stand in the path.
    uri = re.sub(r"\Afile://(?!/)", "file:////", file.absolute().as_uri())
    return sqlite3.connect(
        f"{uri}?mode={mode}",
        uri=True,
        timeout=lock_seconds,
        isolation_level=None,
        # A cached statement would keep the authorizer's old verdict, and a cached EXPLAIN its old plan.
        cached_statements=0,
    )


def values_of(statement: Statement) -> list[object]:
    return [json_text(each) if isinstance(each, list | dict) else each for each in statement.positional_values]


@contextmanager
def errors_translated(file: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise _translate(error, file) from None
    except OverflowError:
        message = "a number in params does not fit in SQLite's 64-bit integer"
        raise LoupeError(ErrorKind.INVALID_ARGUMENT, message, "Pass it as a string.") from None
    except MemoryError:
        raise LoupeError(ErrorKind.QUERY_FAILED, "the query needs more memory than SQLite is allowed") from None


def _translate(error: sqlite3.Error, file: Path) -> LoupeError:
    code = getattr(error, "sqlite_errorcode", 0)
    match code & _PRIMARY_CODE:
        case sqlite3.SQLITE_NOTADB:
            message = f"{file} is not a database: it is some other kind of file, or encrypted"
            return LoupeError(ErrorKind.CONNECTION, message)
        case sqlite3.SQLITE_BUSY:
            message = f"{file} is locked by another program"
            return LoupeError(ErrorKind.BUSY, message, "Try again. In WAL mode a writer does not block readers.")
        case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_IOERR:
            return LoupeError(ErrorKind.CONNECTION, f"{file} is damaged or cannot be read: {error}")
        case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY if code != sqlite3.SQLITE_READONLY:
            advice = "A WAL database needs a writable folder, and one left by a crash needs a writer to open it first."
            return LoupeError(ErrorKind.CONNECTION, f"cannot open {file}: {error}", advice)
        case sqlite3.SQLITE_TOOBIG:
            return LoupeError(ErrorKind.QUERY_FAILED, f"{error}: a value passes the size limit", "Leave it out.")
    if "number of bindings" in str(error):
        message = "the SQL has a placeholder with no value"
        return LoupeError(ErrorKind.INVALID_ARGUMENT, message, "Write :name, and give name in params.")
    return error_from_message(str(error))

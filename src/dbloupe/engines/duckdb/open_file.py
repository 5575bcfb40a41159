"""A database file, open for as long as any session needs it.

DuckDB keeps one instance for each path in a process. Sessions share it knowingly, so that it is locked down once, and
so that none of them is handed the instance of a file that has since been replaced.
"""

import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import duckdb

from dbloupe.engines.duckdb.errors import opening_error
from dbloupe.engines.duckdb.lock import open_locked
from dbloupe.engines.duckdb.options import Options
from dbloupe.engines.duckdb.stored_code import Definitions
from dbloupe.engines.files import Identity, file_identity
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoupeError

# Long enough for another program's short write, and for this server's idle sessions to close.
_WAIT_SECONDS = 2.0
_PAUSE_SECONDS = 0.1

_open_files: dict[Path, "OpenFile"] = {}
_open_files_lock = threading.Lock()


class Opening(NamedTuple):
    identity: Identity
    memory_limit: str
    threads: int
    writable: bool


@dataclass(slots=True)
class OpenFile:
    path: Path
    opened_as: Opening
    database: duckdb.DuckDBPyConnection
    holders: int = 0
    # Nobody can write while the file is open, so these cannot go stale.
    definitions: Definitions | None = None
    # DuckDB answers nothing more after an internal error.
    broken: bool = False

    def release(self) -> None:
        with _open_files_lock:
            self.holders -= 1
            if not self.holders:
                del _open_files[self.path]
                self.database.close()


def hold(options: Options, deadline: Deadline, *, writable: bool = False) -> OpenFile:
    patience = Deadline(min(_WAIT_SECONDS, deadline.seconds_left / 2))
    while True:
        try:
            return _hold_now(options, writable)
        except LoupeError as error:
            if error.kind is not ErrorKind.BUSY or patience.expired:
                raise
        time.sleep(_PAUSE_SECONDS)


def _hold_now(options: Options, writable: bool) -> OpenFile:
    wanted = Opening(file_identity(options.file), options.memory_limit, options.threads, writable)
    path = options.file.resolve()
    with _open_files_lock:
        if path not in _open_files:
            try:
                _open_files[path] = OpenFile(path, wanted, open_locked(options, writable=writable))
            except duckdb.Error as error:
                raise opening_error(error, options.file) from None
        file = _open_files[path]
        if file.opened_as != wanted or file.broken:
            why = (
                "and reads and writes take turns"
                if file.opened_as.writable != writable
                else "in an earlier state or with other URL options"
            )
            message = f"another call is still using {options.file}, {why}"
            raise LoupeError(ErrorKind.BUSY, message, "Try again when that call has ended.")
        file.holders += 1
        return file

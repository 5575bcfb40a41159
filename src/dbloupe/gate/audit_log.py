"""Where audit records go: one JSON line for each call."""

import logging
import os
import stat
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import Literal

import msgspec

from dbloupe.gate.audit import Record
from dbloupe.gate.stderr import write_line
from dbloupe.model.errors import ErrorKind, LoupeError, SettingsError

# Enough for the fields that are filled in when a call ends.
_ROOM_FOR_OUTCOME = 80

log = logging.getLogger(__name__)


class AuditLog:
    """The file is opened for each record, so that it can be rotated and shared between servers."""

    def __init__(self, setting: str, folder: Path) -> None:
        self._file = None if setting == "stderr" else folder / os.path.expanduser(setting)
        # For each record that was written ahead: where, and as what.
        self._begun: dict[str, tuple[int, bytes]] = {}
        try:
            self._append(b"")
        except OSError as error:
            raise SettingsError(f"audit: cannot write to {self._file}: {error.strerror}") from None

    def begin(self, record: Record) -> None:
        """Before a change. Its line is written now and completed in place, so no crash or full disk can lose it."""
        if not self._file:
            return
        line = msgspec.json.encode(record) + b" " * _ROOM_FOR_OUTCOME + b"\n"
        try:
            if (start := self._append(line, durably=True)) is not None:
                self._begun[record.id] = start, line
        except OSError as error:
            message = f"the change is refused: its audit record cannot be kept ({error.strerror})"
            raise LoupeError(ErrorKind.REFUSED, message, "The owner must mend the audit file.") from None

    def finish(self, record: Record) -> None:
        line = msgspec.json.encode(record)
        try:
            if not (begun := self._begun.pop(record.id, None)) or not self._complete(*begun, line):
                self._append(line + b"\n")
        except OSError as error:
            log.error("an audit record could not be kept (%s): %s", error.strerror, line.decode())

    def _append(self, line: bytes, *, durably: bool = False) -> int | None:
        """Where the line begins, if the destination is a plain file."""
        if not self._file:
            write_line(line)
            return None
        with self._opened("ab") as file:
            written = file.write(line)
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return None
            start = file.tell() - written
            try:
                # A write that falls short gives no cause. The next one does: a full disk, a quota or a size limit.
                while written < len(line):
                    written += file.write(line[written:])
            except OSError:
                file.truncate(start)
                raise
            if durably:
                os.fsync(file.fileno())
            return start

    def _complete(self, start: int, begun: bytes, line: bytes) -> bool:
        """False if the file was rotated meanwhile, or may only be appended to."""
        with suppress(FileNotFoundError, PermissionError), self._opened("r+b") as file:
            file.seek(start)
            if file.read(len(begun)) == begun and len(line) < len(begun):
                file.seek(start)
                return bool(file.write(line.ljust(len(begun) - 1)))
        return False

    def _opened(self, mode: Literal["ab", "r+b"]) -> FileIO:
        return FileIO(str(self._file), mode, opener=lambda path, flags: os.open(path, flags, 0o600))


def open_audit_log(setting: str | bool | None, folder: Path) -> AuditLog | None:
    return AuditLog(setting, folder) if isinstance(setting, str) else None

"""Streaming a whole result into a new file inside the export folder."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from dbloupe.gate.export_formats import FORMATS
from dbloupe.gate.visit import Visit
from dbloupe.model.caller import Identity
from dbloupe.model.errors import ErrorKind, LoupeError

# With no separator in it, a name can lead nowhere but into the folder. Windows takes CON and its like for devices.
_FILE_NAME = re.compile(r"(?!(?i:con|prn|aux|nul|com\d|lpt\d) *\.)\w[\w .-]*")
_LONGEST_NAME_BYTES = 200


class Export:
    """`rows` and `size` grow while it runs, and may be read from another thread."""

    def __init__(self, folder: Path, name: str) -> None:
        self.file = folder / name
        if not _FILE_NAME.fullmatch(name) or len(name.encode()) > _LONGEST_NAME_BYTES:
            advice = "Give a name such as orders.csv, of letters, digits, spaces and _ . -, with no folder."
            raise LoupeError(ErrorKind.INVALID_ARGUMENT, "file is not a plain name for a file", advice)
        if self.file.suffix.lower() not in FORMATS:
            raise LoupeError(ErrorKind.INVALID_ARGUMENT, f"file must end in one of {', '.join(FORMATS)}")
        if os.path.lexists(self.file):
            raise self._taken()
        self.rows = self.size = 0
        self.notes: list[str] = []

    def run(self, visit: Visit, sql: str, params: Mapping[str, object]) -> None:
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            with _draft_in(self.file.parent) as (draft, path):
                self._fill(draft, visit, sql, params)
                draft.flush()
                os.fsync(draft.fileno())
                visit.check_time()
                # Unlike a rename, this fails if the name has been taken meanwhile.
                os.link(path, self.file)
        except OSError as error:
            if os.path.lexists(self.file):
                raise self._taken() from None
            raise LoupeError(ErrorKind.QUERY_FAILED, f"cannot write {self.file}: {error.strerror}") from None

    def _fill(self, draft: IO[bytes], visit: Visit, sql: str, params: Mapping[str, object]) -> None:
        most = visit.limits.max_export_bytes
        with visit.stream(sql, params) as cursor:
            heading, lines = FORMATS[self.file.suffix.lower()](cursor)
            self.rows, self.size = 0, draft.write(heading)
            for line in lines:
                if self.size + len(line) > most:
                    raise _too_large(most)
                self.size += draft.write(line)
                self.rows += 1
                visit.check_time()
            self.notes = cursor.notes
        if self.size > most:
            raise _too_large(most)

    def _taken(self) -> LoupeError:
        message = f"{self.file.name} already exists, and no file is ever overwritten"
        return LoupeError(ErrorKind.INVALID_ARGUMENT, message, "Choose another name.")


@contextmanager
def _draft_in(folder: Path) -> Iterator[tuple[IO[bytes], Path]]:
    """Not a NamedTemporaryFile: on a full disk closing fails too, and that one then leaves its file behind."""
    descriptor, name = tempfile.mkstemp(dir=folder, prefix=".", suffix=".part")
    try:
        with os.fdopen(descriptor, "wb") as draft:
            yield draft, Path(name)
    finally:
        Path(name).unlink(missing_ok=True)


def _too_large(most: int) -> LoupeError:
    message = f"the export is refused: it passes {most} bytes (max_export_bytes), so no file was made"
    return LoupeError(ErrorKind.REFUSED, message, "Export fewer rows or columns at a time.")


def folder_of(identity: Identity, shared: Path) -> Path:
    """The digest keeps apart callers whose names differ only in what a file's name cannot hold."""
    if not identity.is_individual:
        return shared
    digest = hashlib.sha256(ascii((identity.tenant, identity.name)).encode()).hexdigest()[:16]
    return shared / f"{re.sub(r'[^A-Za-z0-9_@-]', '_', identity.name)[:40]}-{digest}"

"""What the engines that open a file have in common."""

import os
import stat
from pathlib import Path

from dbloupe.model.errors import ErrorKind, LoupeError

# The device and the inode.
Identity = tuple[int, int]


def file_identity(file: Path) -> Identity:
    """Changes when another file takes this one's place. Raises, naming the cause, if there is no file to read."""
    try:
        status = file.stat()
    except FileNotFoundError:
        advice = "Check the path. A missing database is never created."
        raise LoupeError(ErrorKind.CONNECTION, f"the database file {file} does not exist", advice) from None
    except OSError as error:
        raise LoupeError(ErrorKind.CONNECTION, f"cannot open {file}: {error.strerror}") from None
    if not stat.S_ISREG(status.st_mode):
        what = "a folder" if stat.S_ISDIR(status.st_mode) else "a device or pipe"
        raise LoupeError(ErrorKind.CONNECTION, f"{file} is {what}, not a database file")
    if not os.access(file, os.R_OK):
        raise LoupeError(ErrorKind.CONNECTION, f"cannot open {file}: permission denied")
    return status.st_dev, status.st_ino


def is_still_there(file: Path, identity: Identity) -> bool:
    """An open file lives on after it is deleted or replaced, and would serve old data for ever."""
    try:
        return file_identity(file) == identity
    except LoupeError:
        return False


def has_duckdb_header(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(12)[8:] == b"DUCK"

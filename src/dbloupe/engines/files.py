"""What the engines that open a file have in common."""

import os
import stat
from pathlib import Path

from dbloupe.model.errors import ErrorKind, LoupeError


def file_identity(file: Path) -> tuple[int, int]:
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

"""Writing a file so that no reader, and no crash, ever meets half of it."""

import os
import tempfile
from pathlib import Path


def replace_file(file: Path, content: bytes) -> None:
    # mkstemp makes the file with mode 0600, whatever the umask allows.
    descriptor, draft = tempfile.mkstemp(dir=file.parent, prefix=file.name, suffix=".tmp")
    try:
        with os.fdopen(descriptor, "wb") as opened:
            opened.write(content)
            opened.flush()
            os.fsync(descriptor)
        Path(draft).replace(file)
    finally:
        Path(draft).unlink(missing_ok=True)

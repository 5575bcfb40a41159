"""Lines that a program reads from stderr."""

import sys


def write_line(line: bytes) -> None:
    """As bytes, since a console's own encoding would change the JSON."""
    sys.stderr.flush()
    sys.stderr.buffer.write(line)
    sys.stderr.buffer.flush()

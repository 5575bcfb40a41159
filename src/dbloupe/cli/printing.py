"""Printing lines that hold a database's own text."""

import sys
from collections.abc import Iterable


def escaped(text: str) -> str:
    """It can then neither begin a line nor drive the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def print_lines(lines: Iterable[str]) -> None:
    """In UTF-8, whatever the console's code page."""
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())
    sys.stdout.buffer.flush()

"""A result as the lines of a CSV or JSON Lines file. Values are as exact as in a reply."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count

import msgspec

from dbloupe.model.results import Cursor
from dbloupe.model.values import Value, exact, json_text

# A spreadsheet takes these for the start of a formula, in their wide forms too, and even inside quotes.
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
# Decimals and long integers are strings by now, and a negative one must stay a number.
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(?:\.[0-9]+)?")


def _csv(cursor: Cursor) -> tuple[bytes, Iterator[bytes]]:
    """Not by the csv module, which before Python 3.12 cannot both quote all text and tell it from NULL."""

    def line(row: Sequence[object]) -> bytes:
        return (",".join([_field(exact(cell)) for cell in row]) + "\r\n").encode()

    return line(cursor.columns), map(line, cursor.rows)


def _field(value: Value) -> str:
    if value is None:
        return ""
    if isinstance(value, bool | int | float):
        return str(value).lower()
    text = value if isinstance(value, str) else json_text(value)
    if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text):
        text = "'" + text
    # Always in quotes, since some spreadsheets split at a semicolon or a tab.
    return '"' + text.replace('"', '""') + '"'


def _json_lines(cursor: Cursor) -> tuple[bytes, Iterator[bytes]]:
    keys = _distinct(cursor.columns)
    return b"", (msgspec.json.encode(dict(zip(keys, map(exact, row), strict=True))) + b"\n" for row in cursor.rows)


def _distinct(names: Sequence[str]) -> list[str]:
    """Of two equal keys, a reader would keep only one."""
    own = frozenset(names)

    def spellings(name: str) -> Iterator[str]:
        yield name
        yield from (key for number in count(2) if (key := f"{name}_{number}") not in own)

    unused = {name: spellings(name) for name in own}
    return [next(unused[name]) for name in names]


# By a file's ending: what gives its heading, and then a line for each row.
FORMATS: Mapping[str, Callable[[Cursor], tuple[bytes, Iterator[bytes]]]] = {
    ".csv": _csv,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
}

"""A query's rows, within the original's budget of characters."""

import base64
import datetime
from collections.abc import Sequence

from dbloupe.compat.shapes import plain_value
from dbloupe.gate.budget import CUT_MARK, shorten
from dbloupe.model.values import PartialBytes, Value, json_text


def value_of(most_binary_bytes: int, value: object, enough: int | None) -> Value:
    if isinstance(value, bytes | bytearray):
        size = value.whole_size if isinstance(value, PartialBytes) else len(value)
        return base64.b64encode(value).decode() if len(value) == size <= most_binary_bytes else f"<binary {size} bytes>"
    if isinstance(value, datetime.date | datetime.time):
        return str(value)
    shown = plain_value(value, enough)
    return json_text(shown) if isinstance(shown, list) else shown


def within(rows: Sequence[Sequence[Value]], max_chars: int) -> tuple[Sequence[Sequence[Value]], bool]:
    """Whole rows while they fit, or else the start of the first; and whether that is a cut."""
    left = max_chars
    for count, row in enumerate(rows):
        if (left := left - sum(len(str(value)) for value in row)) < 0:
            return rows[:count] or [_start_of(row, max_chars)], True
    return rows, False


def _start_of(row: Sequence[Value], left: int) -> list[Value]:
    kept = []
    for value in row:
        size = len(str(value))
        kept.append(value if size <= left else shorten(value, left) if isinstance(value, str) and left else CUT_MARK)
        left = max(0, left - size)
    return kept

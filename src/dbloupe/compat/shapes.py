"""The parts of a reply that several originals have in common."""

import os
from collections.abc import Iterable, Sequence
from typing import TypeVar

from dbloupe.compat.profile import invalid
from dbloupe.config.limits import Limits, limits_from_environment
from dbloupe.gate.budget import leading
from dbloupe.model.results import Rows
from dbloupe.model.values import Value, exact, json_size

T = TypeVar("T")

_WHERE_THE_ORIGINAL_HAD_NONE = Limits(
    max_rows=100_000,
    max_bytes=4_000_000,
    max_cell_chars=4_000_000,
    max_columns=32_767,
    max_sql_chars=1_000_000,
    max_affected_rows=10**15,
)
# For the short fields that stand beside a reply's lists.
_SMALL_FIELDS_BYTES = 300


def profile_limits(**originals: float) -> Limits:
    """The DBLOUPE_ variables set those that the original has no say in."""
    return _WHERE_THE_ORIGINAL_HAD_NONE.overridden(limits_from_environment(os.environ) | originals)


def plain_value(value: object, enough: int | None) -> Value:
    """As `exact`, but every integer is a JSON number."""
    return value if type(value) is int else exact(value, enough)


def room_beside(limits: Limits, *fields: object) -> int:
    return limits.max_bytes - _SMALL_FIELDS_BYTES - json_size(fields)


def keyed(rows: Rows, room: int) -> tuple[list[str], list[dict[str, Value]], bool]:
    """The keys, as many rows as fit in `room` bytes, and whether anything was cut."""
    keys = _distinct(rows.columns)
    kept = leading((dict(zip(keys, row, strict=True)) for row in rows.rows), room - json_size(keys))
    return keys, kept, rows.truncated or len(kept) < rows.row_count


def marked(field: str, items: Sequence[object], room: int) -> dict[str, object]:
    """A list in an object, with `truncated` beside it if it does not fit."""
    kept = leading(items, room)
    return {field: kept} | ({"truncated": True} if len(kept) < len(items) else {})


def whole(result: T, limits: Limits) -> T:
    """For a shape that has no place to say that it was cut."""
    if json_size(result) > limits.max_bytes:
        raise invalid(f"the result is larger than {limits.max_bytes} bytes (DBLOUPE_MAX_BYTES)")
    return result


def _distinct(names: Iterable[str]) -> list[str]:
    """A second `id` becomes `id_2`, so that no column is lost."""
    given = list(names)
    taken, keys, last_number = set(given), [], dict[str, int]()
    for name in given:
        key = name
        while name in last_number and key in taken:
            last_number[name] += 1
            key = f"{name}_{last_number[name]}"
        last_number.setdefault(name, 1)
        taken.add(key)
        keys.append(key)
    return keys

"""Exact values. The driver drops nanoseconds, turns infinity into the year 9999 and a month into 30 days.

So DuckDB is asked for the text of every type that the driver is not known to deliver whole.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from dbloupe.engines.dialect import SINGLE_QUOTED, strip_quotes, words

_DELIVERED_WHOLE = words(
    "BOOLEAN TINYINT SMALLINT INTEGER BIGINT HUGEINT UTINYINT USMALLINT UINTEGER UBIGINT UHUGEINT DOUBLE DECIMAL BLOB"
    " VARCHAR JSON"
)
_LONG_TEXT = words("VARCHAR JSON STRUCT MAP UNION VARIANT GEOMETRY")
_ENUM = re.compile(rf"ENUM\((?:{SINGLE_QUOTED}|, )*+\)")
_TYPE = re.compile(r"(\w*).*?((?:\[\d*\])*)", re.DOTALL)
_TIME = re.compile(r"(?:(\d+-\d\d-\d\d) )?(\d\d:[\d:.]+)([+-]\d\d)?(:[\d:]+)?")


@dataclass(frozen=True, slots=True)
class Reading:
    """How to fetch one column."""

    # An item of a select list.
    expression: str
    convert: Callable[[Any], object] | None = None


def reading_for(column: str, type_text: str, enough_chars: int | None) -> Reading:
    parts = _TYPE.fullmatch(type_text)
    assert parts
    family, dimensions = parts.groups()
    # The driver copies 2,048 rows at a time, so a long value is best cut before it gets there.
    if enough_chars and not dimensions and family in _LONG_TEXT:
        return Reading(f'system.main."left"({column}::VARCHAR, {enough_chars})')
    if enough_chars and type_text == "BLOB":
        return Reading(f"system.main.array_slice({column}, 1, {enough_chars})")
    if family in _DELIVERED_WHOLE:
        return Reading(column)
    # A FLOAT goes through its text so that 0.1 does not become 0.10000000149011612.
    convert = float if family == "FLOAT" else _iso_time if family.startswith("TIME") else None
    return Reading(f"{column}::VARCHAR" + "[]" * dimensions.count("["), partial(_each, convert) if convert else None)


def type_name(type_text: str) -> str:
    """An enum's type lists all its values, and there may be thousands."""
    return _ENUM.sub("ENUM", type_text)


def enum_values(type_text: str) -> tuple[str, ...]:
    enum = _ENUM.match(type_text)
    return tuple(map(strip_quotes, re.findall(SINGLE_QUOTED, enum[0]))) if enum else ()


def _each(convert: Callable[[str], object], value: Any) -> object:
    if isinstance(value, list):
        return [_each(convert, item) for item in value]
    return None if value is None else convert(value)


def _iso_time(text: str) -> str:
    """Infinities and years before the common era stay as DuckDB writes them."""
    parts = _TIME.fullmatch(text)
    if not parts:
        return text
    day, time, hours, minutes = parts.groups()
    return (f"{day}T" if day else "") + time + (hours + (minutes or ":00") if hours else "")

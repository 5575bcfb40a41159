"""Values to and from PostgreSQL's text format.

psycopg's usual loaders raise on `infinity` and BC dates, turn a month into 30 days and round numbers in JSON. Here
every type stays the server's own text unless it is known to convert exactly.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from psycopg import postgres
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Loader
from psycopg.types import TypeInfo
from psycopg.types.array import register_array
from psycopg.types.bool import BoolLoader
from psycopg.types.numeric import FloatLoader, IntLoader
from psycopg.types.string import ByteaLoader, TextLoader

from dbloupe.engines.dialect import words
from dbloupe.engines.postgresql.pipeline import Command
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.statement import Statement
from dbloupe.model.values import json_text

# As a parameter's type it lets the server decide, as for a quoted literal. As a loader's, it stands for all others.
ANY_TYPE = 0

_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d) ([\d:.]+(?:[+-][\d:]+)?)")
_WHOLE_HOUR_OFFSET = re.compile(r":[\d.]+[+-]\d\d$")
_TIMES = ("timestamp", "timestamptz", "timetz")

# Each table has a row type and an array of it. Those are looked up only when a result has one.
TYPES = """
SELECT t.oid, coalesce(e.typname || '[]', t.typname), coalesce(nullif(e.typbasetype, 0), e.oid), e.typdelim
FROM pg_catalog.pg_type t LEFT JOIN pg_catalog.pg_type e ON e.oid = t.typelem AND e.typarray = t.oid
WHERE {condition}
"""
TYPES_OF_NO_TABLE = TYPES.format(condition="coalesce(e.typrelid, t.typrelid) = 0")
TYPES_BY_ID = TYPES.format(condition="t.oid = ANY(?::oid[])")


def iso_time(text: str) -> str:
    # By far the most usual form, in which the offset is whole hours.
    if text[-3] in "+-" and text[10:11] == " ":
        return text.replace(" ", "T") + ":00"
    if timestamp := _TIMESTAMP.fullmatch(text):
        text = f"{timestamp[1]}T{timestamp[2]}"
    return text + ":00" if " " not in text and _WHOLE_HOUR_OFFSET.search(text) else text


class _IsoTimeLoader(Loader):
    def load(self, data: Buffer) -> str:
        return iso_time(str(data, "ascii"))


def exact_adapters() -> AdaptersMap:
    adapters = AdaptersMap()
    adapters.register_loader(ANY_TYPE, TextLoader)
    loaders: dict[type[Loader], tuple[str, ...]] = {
        BoolLoader: ("bool",),
        IntLoader: ("int2", "int4", "int8", "oid"),
        FloatLoader: ("float4", "float8"),
        ByteaLoader: ("bytea",),
        _IsoTimeLoader: _TIMES,
    }
    for loader, names in loaders.items():
        for name in names:
            adapters.register_loader(_oid(name), loader)
    return adapters


class Types:
    """The names of one database's types. An array type gets its loader when a result first has it."""

    def __init__(self, adapters: AdaptersMap) -> None:
        self._adapters = adapters
        self._names: dict[int, str] = {}
        self._arrays_without_loader: dict[int, tuple[int, str]] = {}

    def learn(self, rows: Iterable[Any]) -> None:
        for oid, name, element, delimiter in rows:
            self._names[oid] = name
            if element:
                self._arrays_without_loader[oid] = (element, delimiter)

    def unknown(self, oids: Sequence[int]) -> list[int]:
        return [oid for oid in oids if oid not in self._names]

    def prepare(self, oids: Sequence[int]) -> list[str]:
        """Make ready to load these types, and name them."""
        for oid in self._arrays_without_loader.keys() & oids:
            element, delimiter = self._arrays_without_loader.pop(oid)
            register_array(TypeInfo(self._names[oid], element, oid, delimiter=delimiter), self._adapters)
        return [self._names.get(oid, "unknown") for oid in oids]


def command(statement: Statement, type_of_strings: int = ANY_TYPE) -> Command:
    # A parameter has one type for all its uses, and a null has none of its own to offer.
    sql = statement.render(lambda slot: "NULL " if statement.values[slot] is None else f"${slot + 1}")
    return Command(sql, [_parameter(value, type_of_strings) for value in statement.values])


def _parameter(value: object, type_of_strings: int) -> tuple[int, bytes | None]:
    """A value's type and text. A number gets the type that the same literal would."""
    if value is None:
        return TEXT_TYPE, None
    if isinstance(value, bytes):
        return _oid("bytea"), rb"\x" + value.hex().encode()
    text = _array_text(value) if isinstance(value, list) else value if isinstance(value, str) else json_text(value)
    if "\0" in text:
        raise LoupeError(ErrorKind.INVALID_ARGUMENT, "a value in params holds NUL, which PostgreSQL's text cannot")
    if isinstance(value, bool):
        oid = _oid("bool")
    elif isinstance(value, int) and abs(value) < 2**63:
        oid = _oid("int4" if abs(value) < 2**31 else "int8")
    elif isinstance(value, int | float):
        oid, text = _oid("numeric"), str(value)
    else:
        oid = type_of_strings if isinstance(value, str) else ANY_TYPE
    return oid, text.encode()


def _array_text(value: object) -> str:
    if isinstance(value, list):
        return "{" + ",".join(map(_array_text, value)) + "}"
    if value is None:
        return "NULL"
    text = value if isinstance(value, str) else json_text(value)
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _oid(name: str) -> int:
    return postgres.types[name].oid


TEXT_TYPE = _oid("text")
TIME_TYPES = frozenset(map(_oid, _TIMES))
PLAIN_TYPES = TIME_TYPES | set(
    map(_oid, words("bool int2 int4 numeric text varchar bpchar name date time uuid json jsonb"))
)

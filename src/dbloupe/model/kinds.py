"""What sort of values a column holds, from the name that any engine gives its type."""

import re
from enum import Enum
from functools import lru_cache

from dbloupe.model.catalog import Column


class Kind(Enum):
    """Each value matches the type names of its kind. The first that matches holds."""

    # No engine can be relied on to compare or group these.
    OPAQUE = r".*\[\d*\]|(?:array|struct|map|row|union|multiset|sequence|set of|json|xml|geo|st_|.*vector|object).*"
    BINARY = r".*(?:blob|binary|bytea|bytes).*|bit\b.*"
    LONG_TEXT = r"n?clob"
    INTEGER = r"u?(?:tiny|small|medium|big|huge)?(?:int(?:eger)?\d*|serial)\b.*"
    NUMBER = r"(?:numeric|(?:small)?decimal|number|real|double|float|monetary|money).*"
    TIME = r"(?:date|time|year|seconddate).*"
    TEXT = r".*(?:char|text|string|alphanum).*|any|name"
    BOOLEAN = r"bool.*"
    # Values that are equal or not, and have no useful order.
    LABEL = r"enum.*|set|uuid|guid|oid"
    OTHER = r".*"


def kind_of(column: Column) -> Kind:
    kind = _by_type(column.type)
    return Kind.LABEL if kind is Kind.OTHER and column.enum_values else kind


def as_parameter(value: object, column: Column) -> object:
    """Undoes what a reply did to keep a value exact, for engines that do not convert a string by themselves."""
    if isinstance(value, str):
        if kind_of(column) is Kind.INTEGER and re.fullmatch(r"-?[0-9]{1,40}", value):
            return int(value)
        if kind_of(column) is Kind.BINARY and re.fullmatch(r"0x(?:[0-9A-Fa-f]{2})*", value):
            return bytes.fromhex(value[2:])
    return value


@lru_cache(maxsize=1000)
def _by_type(type_name: str) -> Kind:
    return next(kind for kind in Kind if re.fullmatch(kind.value, type_name, re.IGNORECASE | re.DOTALL))

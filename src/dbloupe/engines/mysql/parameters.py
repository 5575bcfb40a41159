"""Values as literals. The text protocol has no parameters, so the session pins what escaping depends on."""

import re

from pymysql.converters import escape_string

from dbloupe.model.statement import Statement
from dbloupe.model.values import json_text

_AFTER_IN = re.compile(r"\bIN\s*(\(\s*)?\Z", re.IGNORECASE)
_NO_ROWS = "SELECT NULL FROM DUAL WHERE FALSE"


def sql_of(statement: Statement) -> str:
    parts = []
    for before, value in zip(statement.pieces, statement.positional_values, strict=False):
        # A literal must not join its neighbours: `--:a` would open a comment, and `:a.x` make a decimal point.
        parts += [before[:-2] + " -" if before.endswith("-- ") else before, _in_its_place(value, before), " "]
    return "".join(parts) + statement.pieces[-1]


def literal(value: object) -> str:
    """A list or an object is its JSON text."""
    if value is None or isinstance(value, int | float):
        return json_text(value)
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    return f"'{escape_string(value if isinstance(value, str) else json_text(value))}'"


def _in_its_place(value: object, before: str) -> str:
    if not isinstance(value, list) or not (after_in := _AFTER_IN.search(before)):
        return literal(value)
    items = ", ".join(f"({_items(item)})" if isinstance(item, list) else literal(item) for item in value) or _NO_ROWS
    return items if after_in[1] else f"({items})"


def _items(row: list[object]) -> str:
    return ", ".join(map(literal, row))

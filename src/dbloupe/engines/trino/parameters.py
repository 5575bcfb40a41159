"""Sending values. Trino's protocol has only SQL text, so they go as literals after the statement, never inside it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal

from dbloupe.engines.trino.dialect import DIALECT
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.statement import Statement
from dbloupe.model.values import json_text

_BIGINTS = range(-(2**63), 2**63)
_LONE_SURROGATE = re.compile(r"[\ud800-\udfff]")


def with_values(statement: Statement) -> str:
    if not statement.slots:
        return statement.render()
    # Trino loses the values of an EXPLAIN that stands inside EXECUTE.
    first = statement.pieces[0]
    start = _end_of_plain_explain(first)
    inner = replace(statement, pieces=(first[start:], *statement.pieces[1:]))
    values = ", ".join(map(literal, statement.positional_values))
    return f"{first[:start]} EXECUTE IMMEDIATE {literal(inner.render())} USING {values}".lstrip()


def literal(value: object) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).upper()
        case int():
            return str(value) if value in _BIGINTS else f"DECIMAL '{value}'"
        case float():
            return f"DOUBLE '{Decimal(repr(value))}'"
        case bytes():
            return f"X'{value.hex()}'"
        case list() | tuple():
            return f"ARRAY[{', '.join(map(literal, value))}]"
        case Mapping():
            return literal(json_text(value))
        case str() if not _LONE_SURROGATE.search(value):
            return "'" + value.replace("'", "''") + "'"
    raise LoupeError(ErrorKind.INVALID_ARGUMENT, "a parameter is neither a JSON value nor valid Unicode")


def _end_of_plain_explain(sql: str) -> int:
    """After EXPLAIN and its options; 0 for any other statement, and for EXPLAIN ANALYZE."""
    tokens = list(DIALECT.lexicon.tokens(sql))
    keys = [token[0].upper() for token in tokens]
    if keys[:1] != ["EXPLAIN"] or keys[1:2] == ["ANALYZE"]:
        return 0
    has_options = keys[1:3] in (["(", "TYPE"], ["(", "FORMAT"]) and ")" in keys
    return tokens[keys.index(")") if has_options else 0].end()

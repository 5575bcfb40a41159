"""Values written into SQL, as the driver's own cursors do it. A session makes sure that a backslash is ordinary."""

import math
from collections.abc import Iterable

from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.statement import Statement
from dbloupe.model.values import json_text


def with_literals(statement: Statement) -> str:
    # The space keeps a value from fusing with whatever follows its placeholder.
    sql = statement.render(lambda slot: literal(statement.values[slot]) + " ")
    # Where a name such as 주문줄 ends the text, the server drops its last byte.
    return sql if sql[-1:].isascii() else sql + " "


def literal(value: object) -> str:
    match value:
        case None:
            return "NULL"
        case int():
            return str(int(value))
        case float() if math.isfinite(value):
            return repr(value)
        case str() if "\0" not in value:
            return "'" + value.replace("'", "''") + "'"
        case bytes():
            return f"X'{value.hex()}'"
        case list() | tuple():
            return "{" + literals(value) + "}"
        case dict():
            return literal(json_text(value))
    raise LoupeError(ErrorKind.INVALID_ARGUMENT, "a CUBRID parameter cannot hold a NUL character, NaN or infinity")


def literals(values: Iterable[object]) -> str:
    return ", ".join(map(literal, values))

"""The check of an owner's saved query, at the start."""

import re
from collections.abc import Collection

from dbloupe.engines import Dialect
from dbloupe.guard.read import check_read
from dbloupe.guard.single import single_statement
from dbloupe.model.errors import ErrorKind, LoupeError


def check_saved_query(sql: str, params: Collection[str], dialect: Dialect) -> None:
    check_read(sql, dict.fromkeys(params), dialect)
    tokens = single_statement(sql, re.findall(r"(?<=:)\w+", sql), dialect)[0]
    used = set()
    for index in (index - 1 for index, token in enumerate(tokens.all) if token.kind == "placeholder"):
        before, name = tokens[index - 1], tokens[index + 1].text
        # A colon also stands in a slice, in a struct and after an alias.
        is_in_brackets = tokens[tokens.enclosing.get(index, -1)].key in {"[", "{"}
        follows_a_name = before.kind != "symbol" and before.end == tokens[index].start
        if name not in params and not is_in_brackets and not follows_a_name:
            raise LoupeError(ErrorKind.INVALID_ARGUMENT, f"its SQL has :{name}, which is not among its params")
        used.add(name)
    for name in set(params) - used:
        raise LoupeError(ErrorKind.INVALID_ARGUMENT, f"its SQL has no :{name}, although its params do")

"""Columns and indexes, from rows of information_schema in which MySQL and MariaDB say the same thing differently."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import structs

from dbloupe.engines.dialect import BACKTICKED, strip_quotes
from dbloupe.engines.mysql.dialect import DIALECT
from dbloupe.engines.mysql.parameters import literal
from dbloupe.model.catalog import Column, Index, IndexKey

_LABEL = re.compile(r"'((?:[^']|'')*)'")
_ESCAPES = {"0": "\0", "n": "\n", "r": "\r"}
_NEEDS_NO_QUOTES = re.compile(r"\w*int\b|decimal|float|double|bit|year|(?:var)?binary")
_ACTION = "CASCADE|RESTRICT|NO ACTION|SET NULL|SET DEFAULT"
_FOREIGN_KEY = re.compile(
    rf"^  CONSTRAINT ({BACKTICKED}) FOREIGN KEY .*\)(?: ON DELETE ({_ACTION}))?(?: ON UPDATE ({_ACTION}))?,?$",
    re.MULTILINE,
)
_ON_UPDATE = re.compile(r"on update \w+(?:\(\d*\))?", re.IGNORECASE)


def outline(name: str, type_name: str, nullable: str, comment: str) -> Column:
    if not type_name.startswith(("enum(", "set(")):
        return Column(name, type_name, nullable == "YES", comment=comment or None)
    labels = tuple(map(_label, _LABEL.findall(type_name)))
    return Column(name, type_name.partition("(")[0], nullable == "YES", comment=comment or None, enum_values=labels)


def column(row: Sequence[Any], *, is_mariadb: bool) -> Column:
    name, type_name, nullable, default, extra, expression, comment = row
    extra = extra or ""
    if not is_mariadb:
        default, expression = _mysql_default(default, type_name, extra), expression and unescaped(expression)
    on_update = _ON_UPDATE.search(extra)
    generated = "auto_increment" if "auto_increment" in extra else on_update[0] if on_update else expression
    return structs.replace(
        outline(name, type_name, nullable, comment),
        default=None if default == "NULL" else default,
        generated=generated or None,
    )


def indexes(rows: Iterable[Sequence[Any]]) -> tuple[Index, ...]:
    keys = defaultdict(list)
    for name, non_unique, method, column_name, expression, prefix, order in rows:
        if expression:
            key = IndexKey(unescaped(expression), True, order == "D")
        elif prefix and method != "SPATIAL" and name != "PRIMARY":
            key = IndexKey(f"{DIALECT.spell(column_name)}({prefix})", True, order == "D")
        else:
            key = IndexKey(column_name, False, order == "D")
        keys[name, not int(non_unique), method].append(key)
    return tuple(
        Index(name, tuple(parts), unique, name == "PRIMARY", None if method == "BTREE" else method.lower())
        for (name, unique, method), parts in keys.items()
    )


def key_actions(create_table: str) -> list[tuple[str, str, str]]:
    """Each foreign key's name, and what it does on delete and on update."""
    return [
        (strip_quotes(name), on_delete or "no action", on_update or "no action")
        for name, on_delete, on_update in _FOREIGN_KEY.findall(create_table)
    ]


def unescaped(expression: str) -> str:
    """MySQL keeps an expression escaped as if it stood in a string."""
    return re.sub(r"\\([\\'])", r"\1", expression)


def _mysql_default(default: str | None, type_name: str, extra: str) -> str | None:
    """As SQL, which is how MariaDB gives it."""
    if default is None:
        return None
    is_now = type_name.startswith(("timestamp", "datetime")) and default.startswith("CURRENT_TIMESTAMP")
    if is_now or "DEFAULT_GENERATED" in extra:
        return unescaped(default)
    return default if default and _NEEDS_NO_QUOTES.match(type_name) else literal(default)


def _label(text: str) -> str:
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text.replace("''", "'"))

"""The catalogue, in the original's shapes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from dbloupe.compat.profile import invalid
from dbloupe.gate.visit import Visit
from dbloupe.model.catalog import TableName
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.values import exact

_INDEX_FLAGS = ("unique", "primary_key", "foreign_key", "reverse")
_SERIAL_NUMBERS = {
    "current_value": "current_val",
    "increment": "increment_val",
    "max_value": "max_val",
    "min_value": "min_val",
}


def shown(table: TableName) -> str:
    return f"{table.schema}.{table.name}" if table.schema else table.name


def user_tables(visit: Visit) -> list[TableName]:
    return sorted((each.name for each in visit.tables() if each.kind.endswith("table")), key=shown)


def find(text: str, tables: Sequence[TableName]) -> TableName:
    wanted = text.strip().lower()
    if not wanted:
        raise invalid("table name must not be empty")
    found = [each for each in tables if shown(each).lower() == wanted]
    found = found or [each for each in tables if each.name.lower() == wanted]
    if not found:
        raise LoupeError(ErrorKind.UNKNOWN_TABLE, f"unknown table: {text!r}")
    if len(found := [each for each in found if each.bare] or found) > 1:
        raise invalid(f"ambiguous table name {text!r}. Name one of: {', '.join(map(shown, found))}")
    return found[0]


def described(visit: Visit, text: str) -> dict[str, Any]:
    table = find(text, user_tables(visit))
    keys = defaultdict(list)
    for each in sorted(visit.records("index_keys", table), key=lambda key: key["key_order"]):
        part = {"name": each["key_attr_name"], "order": each["key_order"], "asc_desc": each["asc_desc"]}
        keys[each["index_name"]].append(part)
    indexes = [
        {"name": each["index_name"], **{flag: each[f"is_{flag}"] == "YES" for flag in _INDEX_FLAGS}}
        | {"key_count": each["key_count"], "columns": keys[each["index_name"]]}
        for each in sorted(visit.records("indexes", table), key=lambda index: index["index_name"])
    ]
    primary_key = [part["name"] for index in indexes if index["primary_key"] for part in index["columns"]]
    columns = [
        {"name": each["attr_name"], "type": each["data_type"], "nullable": each["is_nullable"] == "YES"}
        | {"default": each["default_value"], "primary_key": each["attr_name"] in primary_key}
        for each in sorted(visit.records("columns", table), key=lambda column: column["def_order"])
    ]
    return {"table": shown(table), "columns": columns, "primary_key": primary_key, "indexes": indexes}


def serials(visit: Visit) -> list[dict[str, object]]:
    return [
        {"name": each["name"], **{field: exact(each[column]) for field, column in _SERIAL_NUMBERS.items()}}
        | {"cyclic": bool(each["cyclic"]), "started": bool(each["started"]), "class_name": each["class_name"]}
        | {"attribute_name": each["attr_name"], "cached_num": each["cached_num"], "comment": each["comment"]}
        for each in sorted(visit.records("serials"), key=lambda serial: serial["name"])
    ]


def hierarchy(visit: Visit, text: str | None) -> list[dict[str, object]]:
    wanted = find(text, user_tables(visit)) if text else None
    parents = defaultdict(list)
    for each in visit.records("inheritance"):
        if wanted in {None, each["table"]}:
            parents[shown(each["table"])].append(shown(each["parent"]))
    return [{"class_name": name, "super_classes": sorted(parents[name])} for name in sorted(parents)]

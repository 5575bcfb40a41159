"""Columns, indexes and keys, from the catalogue's records and from the DDL that CUBRID prints."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter

from dbloupe.engines.cubrid.server import Record, Server
from dbloupe.model.catalog import Column, ForeignKey, Index, IndexKey, TableName

COMPOSITE_TYPES = frozenset({"ENUM", "SET", "MULTISET", "SEQUENCE"})

_SQL_NAMES = {"STRING": "VARCHAR", "SHORT": "SMALLINT", "VARNCHAR": "NCHAR VARYING", "VARBIT": "BIT VARYING"}
_WITH_LENGTH = frozenset({"CHAR", "STRING", "NCHAR", "VARNCHAR", "BIT", "VARBIT"})
_NO_LENGTH = 2**30 - 1
_QUOTED_TYPES = re.compile("STRING|CHAR|DATE|TIME|JSON")
_COMPUTED_DEFAULT = re.compile(r"(?:(?:CURRENT|SYS)_[A-Z]+|USER\(\)|UNIX_TIMESTAMP\(\)|NULL)$|TO_CHAR\(")
_NAMES = r"\(((?:\[[^\]]*\](?:, )?)+)\)"
_ACTION = r"(CASCADE|RESTRICT|NO ACTION|SET NULL)"
_KEY = rf"\] FOREIGN KEY +{_NAMES} REFERENCES \[([^\]]*)\] {_NAMES} ON DELETE {_ACTION} ON UPDATE {_ACTION}"


def columns(attributes: Iterable[Record], serials: Iterable[Record], types: Mapping[str, str]) -> tuple[Column, ...]:
    counted = set(map(serial_column, serials))

    def column(record: Record) -> Column:
        name, kind = record["attr_name"], record["data_type"]
        declared = types.get(name, kind) if kind in COMPOSITE_TYPES else _simple_type(record)
        # Quotes inside a label are not doubled here, so only the separator can be relied on.
        labels = declared[len("ENUM('") : -len("')")].split("', '") if declared.startswith("ENUM(") else ()
        return Column(
            name,
            "ENUM" if labels else declared,
            record["is_nullable"] == "YES",
            _default(record),
            "auto_increment" if name in counted else None,
            record["comment"] or None,
            tuple(labels),
        )

    of_rows = (each for each in attributes if each["attr_type"] != "CLASS")
    return tuple(map(column, sorted(of_rows, key=itemgetter("def_order"))))


def serial_column(serial: Record) -> str | None:
    """11.4 renamed the field."""
    return serial.get("att_name") or serial.get("attr_name")


def indexes(records: Iterable[Record], keys: Iterable[Record]) -> list[Index]:
    in_order = sorted(keys, key=itemgetter("key_order"))
    return [
        Index(
            each["index_name"],
            tuple(_index_key(key) for key in in_order if key["index_name"] == each["index_name"]),
            each["is_unique"] == "YES",
            each["is_primary_key"] == "YES",
            where=each["filter_expression"],
        )
        for each in sorted(records, key=itemgetter("index_name"))
    ]


def primary_key(table_indexes: Iterable[Index]) -> tuple[str, ...]:
    return tuple(key.text for index in table_indexes if index.primary for key in index.keys)


def partitioning(partitions: Sequence[Record]) -> str | None:
    return f"{partitions[0]['partition_type']} ({partitions[0]['partition_expr']})" if partitions else None


def foreign_key(ddl: str, name: str, table: TableName, server: Server) -> Iterator[ForeignKey]:
    """Nothing for a key that is only inherited. The DDL is searched, since unescaped ENUM labels derail a lexer."""
    # The last match, because columns, whose comments could hold anything, come before constraints.
    for own, target, theirs, on_delete, on_update in re.findall(rf"CONSTRAINT \[{re.escape(name)}{_KEY}", ddl)[-1:]:
        owner, _, target_name = target.rpartition(".")
        target_table = server.name(owner, target_name)
        yield ForeignKey(name, table, _names(own), target_table, _names(theirs), on_delete.lower(), on_update.lower())


def _names(bracketed: str) -> tuple[str, ...]:
    return tuple(bracketed[1:-1].split("], ["))


def _index_key(key: Record) -> IndexKey:
    return IndexKey(key["key_attr_name"] or key["func"].strip(), not key["key_attr_name"], key["asc_desc"] == "DESC")


def _simple_type(record: Record) -> str:
    kind = record["data_type"]
    if kind == "NUMERIC":
        return f"NUMERIC({record['prec']},{record['scale']})"
    if kind == "OBJECT" and record["domain_class_name"]:
        return f"OBJECT({record['domain_class_name']})"
    name = str(_SQL_NAMES.get(kind, kind))
    return f"{name}({record['prec']})" if kind in _WITH_LENGTH and 0 < record["prec"] < _NO_LENGTH else name


def _default(record: Record) -> str | None:
    """The catalogue holds a literal without its outer quotes."""
    default: str | None = record["default_value"]
    if default is None or _COMPUTED_DEFAULT.match(default) or not _QUOTED_TYPES.search(record["data_type"]):
        return default
    return f"'{default}'"

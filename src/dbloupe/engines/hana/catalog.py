"""HANA's catalogue. Its views show only what the user has some privilege on."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

from dbloupe.engines.contract import Catalog, Listing, Session
from dbloupe.engines.hana import catalog_sql as sql
from dbloupe.engines.hana.ddl import create_table, literal
from dbloupe.engines.hana.dialect import DIALECT
from dbloupe.model.catalog import Column, ForeignKey, Index, IndexKey, ServerInfo, Table, TableDetail, TableName
from dbloupe.model.errors import LoupeError

_TYPES_WITH_LENGTH = {"CHAR", "NCHAR", "VARCHAR", "NVARCHAR", "BINARY", "VARBINARY", "ALPHANUM", "SHORTTEXT"}
_QUOTED_TYPES = re.compile(r"CHAR|CLOB|TEXT|ALPHANUM|DATE|TIME")
_BARE_DEFAULT = re.compile(r"CURRENT_\w+|SYSUUID|NULL")


class HANACatalog(Catalog):
    def __init__(self, session: Session, current_schema: str, warnings: tuple[str, ...]) -> None:
        self._fetch = session.fetch
        self._current_schema = current_schema
        self._warnings = warnings

    def server_info(self) -> ServerInfo:
        [(version, database, user)] = self._fetch(sql.SERVER)
        warnings = self._warnings
        # A restricted user may not read this view, and has no such powers.
        with suppress(LoupeError):
            if powers := ", ".join(power for (power,) in self._fetch(sql.POWERS)):
                warnings += (f"The user {user} holds {powers}. One that may only SELECT is safer.",)
        return ServerInfo(f"SAP HANA {version} ({database})", warnings)

    def schemas(self) -> Sequence[str]:
        return [name for (name,) in self._fetch(sql.SCHEMA_NAMES)]

    def tables(self, schema: str | None) -> Sequence[Table]:
        rows = self._in_schema(sql.TABLES, schema)
        return [Table(self._name(owner, name), kind, comment=comment) for owner, name, kind, comment in rows]

    def current_schema(self) -> str:
        return self._current_schema

    def homes(self, names: Collection[str]) -> Collection[tuple[str, str]]:
        batches = sql.in_batches(sql.NAMED_OBJECTS, sorted(names))
        rows = [row for query, batch in batches for row in self._fetch(query, *batch)]
        own = {(name, self._current_schema) for name, schema, _ in rows if schema != "PUBLIC"}
        # A table, view or synonym of the current schema comes before a public synonym.
        first = {name for name, schema, target in rows if schema != "PUBLIC" and target is not None}
        return own | {(name, target) for name, schema, target in rows if schema == "PUBLIC" and name not in first}

    def estimate_rows(self, tables: Sequence[Table]) -> Mapping[TableName, int]:
        counts = self._by_table(sql.ROW_COUNTS, [table for table in tables if table.kind == "table"])
        return {name: rows[0][0] for name, rows in counts.items()}

    def details(self, tables: Sequence[Table]) -> Sequence[TableDetail]:
        stored = [table for table in tables if not _is_view(table)]
        columns = self._by_table(sql.TABLE_COLUMNS, stored) | self._by_table(sql.VIEW_COLUMNS, filter(_is_view, tables))
        constraints, indexes, outgoing, incoming, partitioning = (
            self._by_table(query, stored)
            for query in (sql.CONSTRAINTS, sql.INDEXES, sql.OUTGOING_KEYS, sql.INCOMING_KEYS, sql.PARTITIONING)
        )
        return [
            TableDetail(
                table,
                tuple(map(_column, columns[table.name])),
                tuple(column for column, is_primary, _ in constraints[table.name] if is_primary == "TRUE"),
                tuple(self._foreign_keys(outgoing[table.name])),
                tuple(self._foreign_keys(incoming[table.name])),
                tuple(_indexes(indexes[table.name])),
                tuple(dict.fromkeys(check for *_, check in constraints[table.name] if check)),
                _partitioning(partitioning[table.name]),
            )
            for table in tables
        ]

    def ddl(self, table: Table) -> str:
        name = table.name
        rows = self._fetch(sql.VIEW_DEFINITION if _is_view(table) else sql.TABLE_TYPE, name.schema, name.name)
        if not rows or not rows[0][0] or table.kind == "virtual table":
            return "-- The catalogue holds no SQL for it."
        if not _is_view(table):
            store = "GLOBAL TEMPORARY " * (table.kind == "temporary table") + rows[0][0]
            return create_table(self.details([table])[0], store)
        inputs = ", ".join(
            f"IN {DIALECT.spell(parameter)} {_full_type(*type_parts)}"
            for parameter, *type_parts in self._fetch(sql.VIEW_PARAMETERS, name.schema, name.name)
        )
        return f"CREATE VIEW {DIALECT.spell_table(name)}{f' ({inputs})' if inputs else ''} AS {rows[0][0]};"

    def objects(self, kind: str, schema: str | None) -> Listing:
        if kind == "schemas":
            rows = self._in_schema(sql.SCHEMAS, schema)
            return Listing(("name", "owner"), [(DIALECT.spell(name), owner) for name, owner in rows])
        if kind == "routines":
            return self._routines(schema)
        columns, query = sql.OBJECTS[kind]
        rows = self._in_schema(query + " WHERE {schemas} ORDER BY 1, 2", schema)
        return Listing(columns, [(DIALECT.spell_table(self._name(*row[:2])), *row[2:]) for row in rows])

    def _routines(self, schema: str | None) -> Listing:
        parameters = defaultdict(list)
        for owner, name, direction, parameter, type_name in self._in_schema(sql.PARAMETERS, schema):
            parameters[owner, name].append(f"{direction} {DIALECT.spell(parameter)} {type_name}")
        rows = [
            (DIALECT.spell_table(self._name(owner, name)), kind, ", ".join(parameters[owner, name]), flag == "TRUE")
            for owner, name, kind, flag in self._in_schema(sql.ROUTINES, schema)
        ]
        return Listing(("name", "kind", "parameters", "read_only"), rows)

    def _name(self, schema: str, name: str) -> TableName:
        return TableName(schema, name, bare=schema == self._current_schema)

    def _in_schema(self, query: str, schema: str | None) -> list[Any]:
        if schema is None:
            return self._fetch(query.format(schemas=sql.USER_SCHEMAS))
        return self._fetch(query.format(schemas=sql.ONE_SCHEMA), schema)

    def _by_table(self, query: str, tables: Iterable[Table]) -> defaultdict[TableName, list[Any]]:
        names, grouped = defaultdict(list), defaultdict(list)
        for table in tables:
            names[table.name.schema].append(table.name.name)
        for schema, in_schema in names.items():
            for text, batch in sql.in_batches(query, in_schema):
                for name, *row in self._fetch(text, schema, *batch):
                    grouped[TableName(schema, name)].append(row)
        return grouped

    def _foreign_keys(self, rows: Sequence[Any]) -> Iterator[ForeignKey]:
        for (schema, table, name, to_schema, to_table, *rules), parts in groupby(rows, key=lambda row: row[:-2]):
            columns, to_columns = zip(*(row[-2:] for row in parts), strict=True)
            source, target = self._name(schema, table), self._name(to_schema, to_table)
            yield ForeignKey(name, source, columns, target, to_columns, *(rule.lower() for rule in rules))


def _is_view(table: Table) -> bool:
    return table.kind.endswith("view")


def _column(row: Sequence[Any]) -> Column:
    name, type_name, length, scale, nullable, default, generation, expression, comment = row
    # The catalogue holds a text default without its quotes.
    if default is not None and _QUOTED_TYPES.search(type_name) and not _BARE_DEFAULT.fullmatch(default):
        default = literal(default)
    generated = " ".join(filter(None, (generation, expression))) or None
    return Column(name, _full_type(type_name, length, scale), nullable == "TRUE", default, generated, comment)


def _full_type(name: str, length: int, scale: int | None) -> str:
    if name in _TYPES_WITH_LENGTH:
        return f"{name}({length})"
    # A DECIMAL with no scale is the floating kind.
    return f"{name}({length},{scale})" if name == "DECIMAL" and scale is not None else name


def _partitioning(rows: Sequence[Any]) -> str | None:
    levels = [level for row in rows for level in (row[:2], row[2:]) if level[0]]
    return ", ".join(f"{method} ({key})" if key else method for method, key in levels) or None


def _indexes(rows: Sequence[Any]) -> Iterator[Index]:
    for (name, constraint), parts in groupby(rows, key=lambda row: row[:2]):
        keys = tuple(IndexKey(column, descending=ascending == "FALSE") for *_, column, ascending in parts)
        # SAP's manual writes PRIMARY_KEY, and SAP's own code PRIMARY KEY.
        primary = (constraint or "").startswith("PRIMARY")
        yield Index(name, keys, unique=primary or "UNIQUE" in (constraint or ""), primary=primary)

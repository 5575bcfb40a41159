"""CamusDB's catalogue, in which each database is a schema. There are only SHOW statements, most for a single table."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

from dbloupe.engines.camusdb.definitions import Definition, read_definition
from dbloupe.engines.camusdb.dialect import DIALECT
from dbloupe.engines.contract import Catalog, Listing
from dbloupe.model.catalog import Column, ForeignKey, Index, IndexKey, ServerInfo, Table, TableDetail, TableName
from dbloupe.model.errors import ErrorKind, LoupeError

Record = Mapping[str, Any]

_KINDS = ("table", "view", "materialized view")
_PRIMARY_INDEX = "~pk"
# SHOW COLUMNS has the server's inner names. Only these two differ from SQL's by more than letter case.
_TYPE_NAMES = {"Id": "OID", "Integer64": "INT64"}
_HARMLESS_PRIVILEGES = {"SELECT", "MONITOR"}


class Server(Protocol):
    database: str | None

    def records(self, sql: str, database: str | None) -> Sequence[Record]: ...

    def shown(self, sql: str, database: str | None) -> Sequence[Record]: ...

    def version(self) -> str: ...


class CamusDBCatalog(Catalog):
    def __init__(self, server: Server) -> None:
        self._server = server

    def server_info(self) -> ServerInfo:
        warnings = tuple(self._warnings())
        # Only a superuser or an account with MONITOR is told the version.
        with suppress(LoupeError):
            return ServerInfo(f"CamusDB {self._server.version()}", warnings)
        return ServerInfo("CamusDB", warnings)

    def schemas(self) -> Sequence[str]:
        return [_first(row) for row in self._server.records("SHOW DATABASES", None)]

    def tables(self, schema: str | None) -> Sequence[Table]:
        return [
            Table(self._name(database, _first(row)), kind, comment=row.get("comment") or None)
            for database in self._databases(schema)
            for kind in _KINDS
            for row in self._server.records(f"SHOW {kind.upper()}S", database)
        ]

    def estimate_rows(self, tables: Sequence[Table]) -> Mapping[TableName, int]:
        return {
            table.name: row["estimated_rows"]
            for table in tables
            if table.kind != "view"
            for row in self._about(table.name, "SHOW STATISTICS FOR")
            if row.get("kind") == "table" and row.get("estimated_rows") is not None
        }

    def comments(self, tables: Sequence[Table]) -> Mapping[TableName, str]:
        found = {table.name: self._definition(table.name).comment for table in tables if table.kind == "table"}
        return {name: comment for name, comment in found.items() if comment}

    def details(self, tables: Sequence[Table]) -> Sequence[TableDetail]:
        # Nothing lists the keys that point to a table, so every definition in its database is read.
        names = [
            self._name(database, _first(row))
            for database in dict.fromkeys(table.name.schema for table in tables if table.kind == "table")
            for row in self._server.records("SHOW TABLES", database)
        ]
        definitions = {name: self._definition(name) for name in names}
        incoming: defaultdict[TableName, list[ForeignKey]] = defaultdict(list)
        for definition in definitions.values():
            for key in definition.foreign_keys:
                incoming[key.target].append(key)

        def detail(table: Table) -> TableDetail:
            own = definitions.get(table.name) or Definition(self._columns_of_view(table.name))
            indexes = tuple(map(_index, self._indexes(table)))
            return TableDetail(
                replace(table, comment=own.comment or table.comment),
                tuple(own.columns),
                tuple(key.text for index in indexes if index.primary for key in index.keys),
                tuple(own.foreign_keys),
                tuple(incoming[table.name]),
                indexes,
                tuple(own.checks),
            )

        return [detail(table) for table in tables]

    def ddl(self, table: Table) -> str:
        sql = f"SHOW CREATE {table.kind.upper()} {DIALECT.quote(table.name.name)}"
        return _create_text(self._server.records(sql, table.name.schema))

    def objects(self, kind: str, schema: str | None) -> Listing:
        if kind == "databases":
            names = sorted(self.schemas())
            return Listing(
                ("name", "current"), [(DIALECT.spell(name), name == self._server.database) for name in names]
            )
        if kind == "branches":
            return Listing(("name", "parent", "forked_at"), self._branches(schema))
        if kind == "indexes":
            return Listing(("name", "table", "columns", "unique", "includes", "comment"), self._all_indexes(schema))
        facts = ("reserved_upto", "increment", "owned_by", "comment")
        rows: list[tuple[Any, ...]] = [
            (DIALECT.spell_table(self._name(database, _first(row))), *map(row.get, facts))
            for database in self._databases(schema)
            for row in self._server.records("SHOW SEQUENCES", database)
        ]
        return Listing(("name", *facts), sorted(rows, key=lambda row: row[0]))

    def records(self, topic: str, table: TableName | None) -> Sequence[Record]:
        database = (table and table.schema) or self._server.database
        what = {"branches": "BRANCHES", "columns": "COLUMNS", "indexes": "INDEXES"}[topic]
        return self._server.shown(f"SHOW {what} FROM {DIALECT.quote(table.name if table else str(database))}", database)

    def _warnings(self) -> Iterator[str]:
        for database in self._databases(None)[:1]:
            for row in self._server.records("SELECT current_user() AS account, is_superuser() AS may_all", database):
                if row.get("account") is None:
                    yield "The server has authentication off, so anyone who reaches it may write."
                elif powers := "is a superuser" if row.get("may_all") else self._powers(database):
                    yield f"The account {row['account']} {powers}. One that may only SELECT is safer."

    def _powers(self, database: str) -> str | None:
        held = {each for row in self._server.records("SHOW GRANTS", database) for each in _items(row, "privileges")}
        beyond_reading = sorted(held - _HARMLESS_PRIVILEGES)
        return f"holds {', '.join(beyond_reading)}" if beyond_reading else None

    def _databases(self, schema: str | None) -> Sequence[str]:
        chosen = schema or self._server.database
        return [chosen] if chosen else sorted(self.schemas())

    def _name(self, database: str | None, name: str) -> TableName:
        return TableName(database, name, bare=database == self._server.database)

    def _about(self, table: TableName, statement: str) -> Sequence[Record]:
        """No rows for a table that was just dropped or is closed to this account: it must not hide the others."""
        try:
            return self._server.records(f"{statement} {DIALECT.quote(table.name)}", table.schema)
        except LoupeError as error:
            if error.kind not in {ErrorKind.UNKNOWN_TABLE, ErrorKind.PERMISSION}:
                raise
        return ()

    def _definition(self, table: TableName) -> Definition:
        return read_definition(table, _create_text(self._about(table, "SHOW CREATE TABLE")))

    def _columns_of_view(self, view: TableName) -> list[Column]:
        typed = ((row, str(row.get("type"))) for row in self._about(view, "SHOW COLUMNS FROM"))
        return [
            Column(_first(row), _TYPE_NAMES.get(name, name.upper()), row.get("null") != "NO") for row, name in typed
        ]

    def _indexes(self, table: Table) -> Sequence[Record]:
        return () if table.kind == "view" else self._about(table.name, "SHOW INDEXES FROM")

    def _all_indexes(self, schema: str | None) -> list[tuple[object, ...]]:
        rows: list[tuple[object, ...]] = []
        for table in sorted(self.tables(schema), key=lambda table: (table.name.schema, table.name.name)):
            for row in self._indexes(table):
                index = _index(row)
                keys = [DIALECT.spell(key.text) + " DESC" * key.descending for key in index.keys]
                place = DIALECT.spell(index.name), DIALECT.spell_table(table.name)
                includes = list(map(DIALECT.spell, _items(row, "include")))
                rows.append((*place, keys, index.unique, includes, row.get("comment") or None))
        return rows

    def _branches(self, schema: str | None) -> list[tuple[object, ...]]:
        """A branch of a branch is found from each of its ancestors, and listed once."""
        found = {
            _first(row): row
            for database in self._databases(schema)
            for row in self._server.records(f"SHOW BRANCHES FROM {DIALECT.quote(database)}", database)
        }
        return [
            (DIALECT.spell(name), row.get("parent"), row.get("fork_timestamp")) for name, row in sorted(found.items())
        ]


def _first(row: Record) -> str:
    """Every listing begins with the name, whatever it calls that column."""
    return str(next(iter(row.values()), ""))


def _items(row: Record, column: str) -> list[str]:
    return [item.strip() for item in (row.get(column) or "").split(",") if item.strip()]


def _create_text(rows: Sequence[Record]) -> str:
    """The column's name differs with the kind of object."""
    return next((cell for row in rows for cell in reversed(list(row.values())) if str(cell).startswith("CREATE ")), "")


def _index(row: Record) -> Index:
    name = str(row.get("key_name"))
    descending = {place for place, direction in enumerate(_items(row, "directions")) if direction.upper() == "DESC"}
    keys = (IndexKey(column, descending=place in descending) for place, column in enumerate(_items(row, "columns")))
    method = "gin" if str(row.get("index_type")).upper() == "GIN" else None
    return Index(name, tuple(keys), str(row.get("non_unique")) == "0", name == _PRIMARY_INDEX, method)

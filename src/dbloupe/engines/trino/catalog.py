"""What Trino's catalogs hold. Each is asked by itself, so that one whose source is down spoils no other."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from dbloupe.engines.contract import Catalog, Listing, Session
from dbloupe.engines.trino import catalog_sql
from dbloupe.engines.trino.dialect import DIALECT, CatalogSchema
from dbloupe.engines.trino.options import Options
from dbloupe.model.catalog import Column, ServerInfo, Table, TableDetail, TableName
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoupeError

T = TypeVar("T")
# A statement's rows, within that many seconds.
LookUp = Callable[[str, float], list[Any]]

# Of the time that is left: what one catalog among several may take, and what estimates or comments may.
_SHARE_OF_TIME = 1 / 3
# Each estimate is a query, so a long listing goes without.
_MOST_ESTIMATES = 10


class _WholeCatalog(str):
    """A catalog's name, where it stands for all its schemas."""


class TrinoCatalog(Catalog):
    """A schema is a plain name in the URL's catalog, or else a `CatalogSchema`."""

    def __init__(self, session: Session, options: Options, look_up: LookUp) -> None:
        self._session = session
        self._own_catalog, self._own_schema = options.catalog, options.schema
        self._look_up = look_up

    def server_info(self) -> ServerInfo:
        [(version,)] = self._fetch("SELECT version()")
        schemas, failures = self._ask_each([self._own_catalog] if self._own_catalog else self._catalogs(), self._list)
        warnings = [f"The catalog {name} cannot be read: {error.message}" for name, error in failures.items()]
        if self._own_schema and any(self._own_schema not in names for names in schemas.values()):
            warnings.append(f"The catalog {self._own_catalog} has no schema {self._own_schema}.")
        return ServerInfo(f"Trino {version}", tuple(warnings))

    def schemas(self) -> Sequence[str]:
        catalogs = self._catalogs()
        found, _ = self._ask_each(catalogs, self._list)
        own = found.get(self._own_catalog or "", [])
        in_full = [CatalogSchema(catalog, name) for catalog, names in found.items() for name in names]
        return [*own, *in_full, *(_WholeCatalog(catalog) for catalog in catalogs if catalog not in own)]

    def tables(self, schema: str | None) -> Sequence[Table]:
        if isinstance(schema, _WholeCatalog):
            return self._tables_in(str(schema), None, self._seconds_left)
        if isinstance(schema, CatalogSchema):
            # Under the name that was asked for, which is how the gate looks for them.
            found = self._tables_in(schema.catalog, schema.name, self._seconds_left)
            return [replace(table, name=replace(table.name, schema=schema)) for table in found]
        if self._own_catalog:
            return self._tables_in(self._own_catalog, schema or self._own_schema, self._seconds_left)
        catalogs = [catalog for catalog in self._catalogs() if catalog != "system"]
        listed, failures = self._ask_each(catalogs, lambda catalog, seconds: self._tables_in(catalog, None, seconds))
        if failures and not listed:
            raise next(iter(failures.values()))
        return [table for tables in listed.values() for table in tables]

    def details(self, tables: Sequence[Table]) -> Sequence[TableDetail]:
        columns: dict[tuple[str, ...], list[Any]] = {}
        for catalog, names in self._by_catalog(tables).items():
            columns |= self._columns_in(catalog, names, self._seconds_left)
        return [_detail(table, columns.get(self._path(table), [])) for table in tables]

    def outlines(self, tables: Sequence[Table]) -> Sequence[TableDetail]:
        wanted = self._by_catalog(tables)
        if len(wanted) > 1:
            found, _ = self._ask_each(wanted, lambda name, seconds: self._columns_in(name, wanted[name], seconds))
            columns = {path: rows for each in found.values() for path, rows in each.items()}
            details: Sequence[TableDetail] = [_detail(table, columns.get(self._path(table), [])) for table in tables]
        else:
            details = self.details(tables)
        comments = self.comments(tables)
        return [replace(each, table=replace(each.table, comment=comments.get(each.table.name))) for each in details]

    def comments(self, tables: Sequence[Table]) -> Mapping[TableName, str]:
        wanted = self._by_catalog(tables)
        found, _ = self._ask_each(
            wanted, lambda catalog, seconds: self._look_up(catalog_sql.comments(catalog, wanted[catalog]), seconds)
        )
        comments = {(catalog, schema, name): text for catalog, rows in found.items() for schema, name, text in rows}
        return {table.name: comments[path] for table in tables if (path := self._path(table)) in comments}

    def estimate_rows(self, tables: Sequence[Table]) -> Mapping[TableName, int]:
        stored = [table for table in tables if table.kind != "view"]
        estimates: dict[TableName, int] = {}
        allowed = Deadline(self._seconds_left * _SHARE_OF_TIME)
        for table in stored if len(tables) <= _MOST_ESTIMATES else ():
            # Statistics need the right to read the table, which a listing does not.
            with suppress(LoupeError):
                for row in self._look_up(f"SHOW STATS FOR {self._in_full(table)}", allowed.seconds_left):
                    # Only the summary row has a count, and only where the connector keeps one.
                    if isinstance(count := row[4], float):
                        estimates[table.name] = round(count)
        return estimates

    def ddl(self, table: Table) -> str:
        [(text,)] = self._fetch(f"SHOW CREATE {table.kind.upper()} {self._in_full(table)}")
        return str(text)

    def objects(self, kind: str, schema: str | None) -> Listing:
        if kind == "catalogs":
            rows = self._fetch(catalog_sql.CATALOGS)
            return Listing(("name", "connector"), [(DIALECT.spell(name), connector) for name, connector in rows])
        if schema and not isinstance(schema, _WholeCatalog):
            return Listing(("name", "problem"), [(DIALECT.spell_schema(schema), None)])
        found, failures = self._ask_each([str(schema)] if schema else self._catalogs(), self._list)
        working = [
            (str(CatalogSchema(catalog, name)), None)
            for catalog, names in found.items()
            for name in names
            if name != "information_schema"
        ]
        broken = [(DIALECT.spell(catalog), error.message) for catalog, error in failures.items()]
        return Listing(("name", "problem"), [*broken, *working])

    @property
    def _seconds_left(self) -> float:
        return self._session.deadline.seconds_left

    def _fetch(self, sql: str) -> list[Any]:
        return self._look_up(sql, self._seconds_left)

    def _ask_each(
        self, catalogs: Iterable[str], ask: Callable[[str, float], T]
    ) -> tuple[dict[str, T], dict[str, LoupeError]]:
        """The answers, and the failures that are one catalog's own."""
        answers, failures = {}, {}
        for catalog in catalogs:
            try:
                answers[catalog] = ask(catalog, self._seconds_left * _SHARE_OF_TIME)
            except LoupeError as error:
                self._session.deadline.check()
                if error.kind is ErrorKind.CONNECTION:
                    raise
                failures[catalog] = error
        return answers, failures

    def _catalogs(self) -> list[str]:
        return [name for name, _ in self._fetch(catalog_sql.CATALOGS)]

    def _list(self, catalog: str, seconds: float) -> list[str]:
        return sorted(name for (name,) in self._look_up(catalog_sql.schemas(catalog), seconds))

    def _tables_in(self, catalog: str, schema: str | None, seconds: float) -> list[Table]:
        rows = self._look_up(catalog_sql.tables(catalog, schema), seconds)
        # A materialized view is also listed as a table.
        kinds = {(owner, name): kind for owner, name, kind in sorted(rows, key=lambda row: row[2] != "table")}
        is_own = catalog == self._own_catalog
        return [
            Table(
                TableName(
                    owner if is_own else CatalogSchema(catalog, owner), name, is_own and owner == self._own_schema
                ),
                kind,
            )
            for (owner, name), kind in kinds.items()
        ]

    def _columns_in(self, catalog: str, names: catalog_sql.Names, seconds: float) -> dict[tuple[str, ...], list[Any]]:
        columns = defaultdict[tuple[str, ...], list[Any]](list)
        for schema, table, _, *column in sorted(
            self._look_up(catalog_sql.columns(catalog, names), seconds), key=lambda row: row[2]
        ):
            columns[catalog, schema, table].append(column)
        return columns

    def _by_catalog(self, tables: Sequence[Table]) -> Mapping[str, catalog_sql.Names]:
        grouped = defaultdict(list)
        for catalog, schema, name in map(self._path, tables):
            grouped[catalog].append((schema, name))
        return grouped

    def _path(self, table: Table) -> tuple[str, str, str]:
        schema = table.name.schema
        if isinstance(schema, CatalogSchema):
            return schema.catalog, schema.name, table.name.name
        return str(self._own_catalog), str(schema), table.name.name

    def _in_full(self, table: Table) -> str:
        return ".".join(map(DIALECT.quote, self._path(table)))


def _detail(table: Table, rows: Sequence[Any]) -> TableDetail:
    columns = tuple(
        Column(name, kind, nullable == "YES", default, comment=comment or None)
        for name, kind, nullable, default, comment, _ in rows
    )
    partition_keys = [DIALECT.spell(name) for name, *_, extra in rows if extra == "partition key"]
    return TableDetail(table, columns, partitioned_by=", ".join(partition_keys) or None)

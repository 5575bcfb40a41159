"""What a DuckDB file holds."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from dbloupe.engines.contract import Catalog, Listing, Session
from dbloupe.engines.dialect import ascii_lower, strip_quotes
from dbloupe.engines.duckdb import catalog_sql
from dbloupe.engines.duckdb.dialect import DIALECT, SchemaPath
from dbloupe.engines.duckdb.values import enum_values, type_name
from dbloupe.model.catalog import (
    Column,
    ForeignKey,
    Index,
    IndexKey,
    Relation,
    ServerInfo,
    Table,
    TableDetail,
    TableName,
)
from dbloupe.model.statement import Mention

_SYSTEM_SCHEMAS = ("information_schema", "pg_catalog")


class DuckDBCatalog(Catalog):
    def __init__(self, session: Session, file: Path) -> None:
        self._session = session
        self._file = file

    def server_info(self) -> ServerInfo:
        [(version,)] = self._session.fetch("SELECT library_version FROM system.main.pragma_version()")
        return ServerInfo(f"DuckDB {version.removeprefix('v')}")

    def schemas(self) -> Sequence[str]:
        return list(self._schemas().values())

    def tables(self, schema: str | None) -> Sequence[Table]:
        wanted = self._wanted(schema)
        return [
            Table(_named(wanted[schema_id], name), kind, rows, comment, handle=handle)
            for schema_id, name, kind, rows, comment, handle in self._session.fetch(catalog_sql.TABLES, list(wanted))
        ]

    def details(self, tables: Sequence[Table]) -> Sequence[TableDetail]:
        handles = [table.handle for table in tables]
        columns = _by_table(self._session.fetch(catalog_sql.COLUMNS, handles))
        constraints = _by_table(self._session.fetch(catalog_sql.CONSTRAINTS, handles))
        indexes = _by_table(self._session.fetch(catalog_sql.INDEXES, handles))
        outgoing, incoming = defaultdict(list), defaultdict(list)
        for key in self._foreign_keys():
            outgoing[key.table].append(key)
            incoming[key.target].append(key)

        def detail(table: Table) -> TableDetail:
            own = constraints[table.handle]
            unique = [
                Index(name, tuple(map(IndexKey, keys)), unique=True, primary=kind == "PRIMARY KEY")
                for kind, name, keys, _ in own
                if kind != "CHECK"
            ]
            return TableDetail(
                table,
                tuple(_column(*row) for row in columns[table.handle]),
                next((tuple(keys) for kind, _, keys, _ in own if kind == "PRIMARY KEY"), ()),
                tuple(outgoing[table.name]),
                tuple(incoming[table.name]),
                (*unique, *(_index(*row) for row in indexes[table.handle])),
                tuple(condition for kind, _, _, condition in own if kind == "CHECK"),
            )

        return [detail(table) for table in tables]

    def outlines(self, tables: Sequence[Table]) -> Sequence[TableDetail]:
        """In one batch, since each of DuckDB's listings walks the whole catalogue whatever is asked of it."""
        return self.details(tables)

    def ddl(self, table: Table) -> str:
        return "\n".join(sql.strip() for (sql,) in self._session.fetch(catalog_sql.DDL, table.handle))

    def fingerprint(self, *, thorough: bool) -> object:
        """Nothing changes without a write to the file or to its log."""
        files = self._file, self._file.with_name(self._file.name + ".wal")
        return [(status.st_mtime_ns, status.st_size) for status in map(Path.stat, filter(Path.exists, files))]

    def objects(self, kind: str, schema: str | None) -> Listing:
        wanted = self._wanted(schema)
        headings, sql = catalog_sql.OBJECTS[kind]
        rows = self._session.fetch(sql, list(wanted))
        if kind == "schemas":
            return Listing(headings, [(DIALECT.spell_schema(wanted[key]), *rest) for key, *rest in rows])
        spelt = [(DIALECT.spell_table(_named(wanted[key], name)), *rest) for key, name, *rest in rows]
        return Listing(headings, spelt)

    def relations(self, mentions: Collection[Mention]) -> Sequence[Relation]:
        found = self._session.fetch(catalog_sql.RELATIONS, list({mention.name for mention in mentions}))
        if not found:
            return []
        schemas = self._schemas()
        columns = _by_table(self._session.fetch(catalog_sql.COLUMNS, [row[3] for row in found]))
        relations = []
        for key, database, name, handle, internal, sql, spellings in found:
            schema = schemas.get(key, "main")
            path = schema.parts if isinstance(schema, SchemaPath) else (schema,)
            relations.append(
                Relation(
                    TableName(schema, name, bare=schema in {"main", "pg_catalog"}),
                    tuple(Column(row[0], row[1], generated=row[4]) for row in columns[handle]),
                    () if sql else (Column("rowid", "BIGINT"),),
                    query=DIALECT.query_of_view(sql) if sql and not internal else None,
                    is_system=internal,
                    spellings=tuple(spellings),
                    paths=((database, *path), *([(database,)] if schema == "main" else [])),
                )
            )
        return relations

    def _schemas(self) -> Mapping[int, str]:
        """By their identifiers. A parent comes before the schemas within it."""
        paths: dict[int, tuple[str, ...]] = {}
        for key, database, name, parent in self._session.fetch(catalog_sql.SCHEMAS):
            # DuckDB names the database after its file, and calls sales.t ambiguous in sales.duckdb.
            top = (database,) if ascii_lower(name) == ascii_lower(database) else ()
            paths[key] = (*paths.get(parent, top), name)
        return {key: SchemaPath(*path) if path[1:] else path[0] for key, path in paths.items()}

    def _wanted(self, schema: str | None) -> Mapping[int, str]:
        return {
            key: name
            for key, name in self._schemas().items()
            if name == schema or (schema is None and name not in _SYSTEM_SCHEMAS)
        }

    def _foreign_keys(self) -> list[ForeignKey]:
        """A key cannot leave its schema."""
        schemas = self._schemas()
        return [
            ForeignKey(name, _named(schemas[key], table), tuple(own), _named(schemas[key], target), tuple(targets))
            for key, name, table, own, target, targets in self._session.fetch(catalog_sql.FOREIGN_KEYS)
        ]


def _named(schema: str, name: str) -> TableName:
    return TableName(schema, name, bare=schema == "main")


def _by_table(rows: Sequence[Any]) -> Mapping[int | None, list[Any]]:
    grouped = defaultdict(list)
    for handle, *rest in rows:
        grouped[handle].append(rest)
    return grouped


def _column(name: str, kind: str, nullable: bool, default: str | None, generated: str | None, comment: str) -> Column:
    return Column(
        name, type_name(kind), nullable, None if generated else default, generated, comment, enum_values(kind)
    )


def _index(name: str, unique: bool, expressions: Sequence[str]) -> Index:
    return Index(name, tuple(map(_index_key, expressions)), unique)


def _index_key(text: str) -> IndexKey:
    token = DIALECT.lexicon.pattern.match(text)
    if not token or token.end() < len(text):
        return IndexKey(text, is_expression=True)
    return IndexKey(strip_quotes(text) if token.lastgroup == "quoted_name" else text)

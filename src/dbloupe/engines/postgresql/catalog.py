"""PostgreSQL's catalogue. It is read from pg_catalog, since information_schema hides keys from a SELECT-only role."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from dbloupe.engines.contract import Catalog, Listing, Session
from dbloupe.engines.postgresql import catalog_sql as sql
from dbloupe.engines.postgresql.diagnosis import diagnose
from dbloupe.engines.postgresql.dialect import DIALECT
from dbloupe.engines.postgresql.relations import relations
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
from dbloupe.model.diagnosis import Diagnosis
from dbloupe.model.statement import Mention

_KINDS = {"r": "table", "p": "partitioned table", "v": "view", "m": "materialized view", "f": "foreign table"}
_ACTIONS = {"a": "no action", "r": "restrict", "c": "cascade", "n": "set null", "d": "set default"}


class PostgreSQLCatalog(Catalog):
    def __init__(self, session: Session) -> None:
        self._session, self._fetch = session, session.fetch

    def server_info(self) -> ServerInfo:
        [(version, user, superuser, powers)] = self._fetch(sql.SERVER)
        power = "is a superuser" if superuser else f"is a member of {powers}" if powers else None
        warnings = (f"The role {user} {power}. One that may only SELECT is safer.",) if power else ()
        return ServerInfo(f"PostgreSQL {version}", warnings)

    def schemas(self) -> Sequence[str]:
        return [name for (name,) in self._fetch(sql.SCHEMA_NAMES)]

    def tables(self, schema: str | None) -> Sequence[Table]:
        tables, root_of = {}, {}
        for oid, in_schema, name, visible, kind, rows, comment, root, inherits in self._fetch(sql.TABLES, schema):
            named = TableName(in_schema, name, visible)
            tables[oid] = Table(named, _KINDS[kind], rows, comment, handle=oid, inherits=inherits)
            if root:
                root_of[oid] = root
        partitions: Counter[int] = Counter()
        rows_below: Counter[int] = Counter()
        # A partition whose root is out of sight stands by itself.
        for oid, root in root_of.items():
            if root in tables:
                tables[oid] = partition = replace(tables[oid], part_of=tables[root].name)
                if partition.kind != _KINDS["p"]:
                    partitions[root] += 1
                    rows_below[root] += partition.estimated_rows or 0
        for root, count in partitions.items():
            tables[root] = replace(tables[root], partitions=count, estimated_rows=rows_below[root] or None)
        return [*tables.values(), *self._hidden_and_denied(schema)]

    def details(self, tables: Sequence[Table]) -> Sequence[TableDetail]:
        oids = [table.handle for table in tables]
        columns, indexes, checks = (self._by_table(query, oids) for query in (sql.COLUMNS, sql.INDEXES, sql.CHECKS))
        partition_keys = dict(self._fetch(sql.PARTITION_KEYS, oids))
        outgoing, incoming = defaultdict(list), defaultdict(list)
        for source, target, *rest in self._fetch(sql.FOREIGN_KEYS, oids):
            outgoing[source].append(key := _foreign_key(rest))
            incoming[target].append(key)

        def detail(table: Table) -> TableDetail:
            own_indexes = tuple(map(_index, indexes[table.handle]))
            return TableDetail(
                table,
                tuple(map(_column, columns[table.handle])),
                tuple(key.text for index in own_indexes if index.primary for key in index.keys),
                tuple(outgoing[table.handle]),
                tuple(incoming[table.handle]),
                own_indexes,
                tuple(check for (check,) in checks[table.handle]),
                partition_keys.get(table.handle),
            )

        return [detail(table) for table in tables]

    def outlines(self, tables: Sequence[Table]) -> Sequence[TableDetail]:
        names: dict[int | None, TableName] = {table.handle: table.name for table in tables}
        columns, keys = (self._by_table(query, list(names)) for query in (sql.COLUMNS, sql.KEYS_BY_NUMBER))

        def named(oid: int | None, numbers: Sequence[int]) -> tuple[str, ...]:
            return tuple(row[0] for number in numbers for row in columns[oid] if row[-1] == number)

        def outline(table: Table) -> TableDetail:
            oid = table.handle
            return TableDetail(
                table,
                tuple(map(_column, columns[oid])),
                next((named(oid, own) for own, target, _ in keys[oid] if not target), ()),
                tuple(
                    ForeignKey(None, table.name, named(oid, own), names[target], named(target, theirs))
                    for own, target, theirs in keys[oid]
                    if target in names and columns[target]
                ),
            )

        return [outline(table) for table in tables]

    def ddl(self, table: Table) -> str:
        return "\n".join(text.rstrip(";") + ";" for _, text in self._fetch(sql.DDL, table.handle))

    def fingerprint(self, *, thorough: bool) -> object:
        return self._fetch(sql.THOROUGH_FINGERPRINT if thorough else sql.QUICK_FINGERPRINT)

    def objects(self, kind: str, schema: str | None) -> Listing:
        columns, query = sql.OBJECTS[kind]
        rows = self._fetch(query) if kind == "databases" else self._fetch(query, schema)
        return Listing(columns, [(DIALECT.spell_table(TableName(*row[:3])), *row[3:]) for row in rows])

    def relations(self, mentions: Collection[Mention]) -> Sequence[Relation]:
        return relations(self._fetch, mentions)

    def diagnose(self, topic: str) -> Diagnosis:
        return diagnose(topic, self._fetch)

    def _hidden_and_denied(self, schema: str | None) -> list[Table]:
        """Definitions name them even to a role that may not read them, and the gate hides only what it knows of."""
        rules = self._session.rules
        hiding = [*rules.hide_tables, *(rule for rule in rules.hide_columns if rule.column == "*")]
        rows = self._fetch(sql.DENIED_TABLES, schema) if hiding else ()
        denied = (Table(TableName(*name), _KINDS[kind], handle=oid) for oid, *name, kind in rows)
        return [table for table in denied if any(rule.is_about(table.name) for rule in hiding)]

    def _by_table(self, query: str, oids: Sequence[int | None]) -> defaultdict[int | None, list[Any]]:
        grouped = defaultdict(list)
        for oid, *row in self._fetch(query, list(oids)):
            grouped[oid].append(row)
        return grouped


def _column(row: Sequence[Any]) -> Column:
    name, type_name, nullable, default, generated, comment, labels, _ = row
    return Column(name, type_name, nullable, default, generated, comment, tuple(labels or ()))


def _foreign_key(row: Sequence[Any]) -> ForeignKey:
    name, on_delete, on_update, columns, target_columns, *tables = row
    source, target = TableName(*tables[:3]), TableName(*tables[3:])
    return ForeignKey(
        name, source, tuple(columns), target, tuple(target_columns), _ACTIONS[on_delete], _ACTIONS[on_update]
    )


def _index(row: Sequence[Any]) -> Index:
    name, unique, primary, method, where, texts, are_expressions, are_descending = row
    keys = tuple(map(IndexKey, texts, are_expressions, are_descending))
    return Index(name, keys, unique, primary, None if method == "btree" else method, where)

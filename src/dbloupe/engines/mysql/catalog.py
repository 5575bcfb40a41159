"""The catalogue of MySQL and MariaDB, where a schema is a database."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from dbloupe.engines.contract import Catalog, Listing, Session
from dbloupe.engines.mysql import catalog_sql as sql
from dbloupe.engines.mysql import definitions
from dbloupe.engines.mysql.accounts import grants_of, powers_in
from dbloupe.engines.mysql.diagnosis import diagnose
from dbloupe.engines.mysql.dialect import DIALECT
from dbloupe.engines.mysql.relations import relations
from dbloupe.engines.mysql.server import Server
from dbloupe.model.catalog import ForeignKey, Index, Relation, ServerInfo, Table, TableDetail, TableName
from dbloupe.model.diagnosis import Diagnosis
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.statement import Mention

_PARTITIONED = "partitioned table"
_KINDS = {"BASE TABLE": "table", "SYSTEM VIEW": "view", "SYSTEM VERSIONED": "system-versioned table"}
# To find the keys that point into a database from outside, MariaDB opens every table that they could be in.
_MOST_SCHEMAS_SEARCHED_FOR_KEYS = 20
_MOST_TABLES_READ_FOR_ACTIONS = 50


class MySQLCatalog(Catalog):
    def __init__(self, session: Session, server: Server) -> None:
        self._session, self._fetch = session, session.fetch
        self._server = server
        self._ddl_counts: object = None
        self._names_digest: object = None

    def server_info(self) -> ServerInfo:
        powers = powers_in(grants_of(self._session))
        warnings = (f"The account holds {powers}. One that may only SELECT and SHOW VIEW is safer.",) if powers else ()
        return ServerInfo(self._server.description, warnings)

    def schemas(self) -> Sequence[str]:
        return [name for name, _ in self._fetch(sql.SCHEMAS)]

    def tables(self, schema: str | None) -> Sequence[Table]:
        tables = []
        for in_schema, name, kind, comment, options in self._fetch(sql.TABLES, self._scope(schema)):
            kind = _PARTITIONED if "partitioned" in (options or "") else _KINDS.get(kind, kind.lower())
            # A view cannot have a comment, and the server puts the word VIEW in its place.
            tables.append(
                Table(self._name(in_schema, name), kind, comment=None if comment in {"", "VIEW"} else comment)
            )
        tables += self._hidden_and_denied({table.name for table in tables}, schema)
        partitions = self._by_table(sql.PARTITIONS, (table.name for table in tables if table.kind == _PARTITIONED))
        return [
            replace(each, partitions=partitions[each.name][0][0]) if each.name in partitions else each
            for each in tables
        ]

    def estimate_rows(self, tables: Sequence[Table]) -> Mapping[TableName, int]:
        found = self._by_table(sql.ESTIMATES, (table.name for table in tables if table.kind != "view"))
        return {name: rows for name, [(rows,)] in found.items() if rows is not None}

    def details(self, tables: Sequence[Table]) -> Sequence[TableDetail]:
        names = [table.name for table in tables]
        columns, indexes, checks = self._by_table(sql.COLUMNS, names), self._indexes(names), self._checks(names)
        partitions = self._by_table(sql.PARTITIONS, (table.name for table in tables if table.partitions))
        outgoing, incoming = defaultdict(list), defaultdict(list)
        for key in self._foreign_keys(names):
            outgoing[key.table].append(key)
            incoming[key.target].append(key)

        def detail(table: Table) -> TableDetail:
            own_indexes = indexes.get(table.name, ())
            return TableDetail(
                table,
                tuple(definitions.column(row, is_mariadb=self._server.is_mariadb) for row in columns[table.name]),
                tuple(key.text for index in own_indexes if index.primary for key in index.keys),
                tuple(outgoing[table.name]),
                tuple(incoming[table.name]),
                own_indexes,
                checks.get(table.name, ()),
                next((f"{method} ({key or ''})" for _, method, key in partitions[table.name]), None),
            )

        return [detail(table) for table in tables]

    def outlines(self, tables: Sequence[Table]) -> Sequence[TableDetail]:
        names = [table.name for table in tables]
        columns, key_rows = self._by_table(sql.OUTLINE_COLUMNS, names), self._by_table(sql.KEY_COLUMNS, names)

        def outline(table: Table) -> TableDetail:
            pairs = defaultdict(list)
            for name, target_schema, target, *pair in key_rows[table.name]:
                pairs[name, target and self._name(target_schema, target)].append(pair)
            keys = {key: tuple(zip(*paired, strict=True)) for key, paired in pairs.items()}
            return TableDetail(
                table,
                tuple(definitions.outline(*row) for row in columns[table.name]),
                keys.get(("PRIMARY", None), [()])[0],
                tuple(
                    ForeignKey(name, table.name, own, to, theirs) for (name, to), (own, theirs) in keys.items() if to
                ),
            )

        return [outline(table) for table in tables]

    def ddl(self, table: Table) -> str:
        return self._create_statement(table.name) + ";"

    def objects(self, kind: str, schema: str | None) -> Listing:
        if kind in {"schemas", "databases"}:
            rows = [
                (DIALECT.spell(name), name == self._server.database, collation)
                for name, collation in self._fetch(sql.SCHEMAS)
                if name == schema or (schema is None and name not in sql.SYSTEM_SCHEMAS)
            ]
            return Listing(("name", "current", "collation"), rows)
        listings = {
            "indexes": self._list_indexes,
            "sequences": self._list_sequences,
            "routines": self._list_routines,
            "triggers": self._list_triggers,
        }
        return listings[kind](schema)

    def fingerprint(self, *, thorough: bool) -> object:
        if thorough:
            # A count rises before its DDL ends, so a digest may be of the old names, and differ from another session's.
            self._ddl_counts = None
            return None
        # Listing the names is slow among thousands, so it waits until the server has run some DDL.
        ddl_counts = self._fetch(sql.DDL_COUNTS)
        if not ddl_counts or ddl_counts != self._ddl_counts:
            self._names_digest, self._ddl_counts = self._fetch(sql.FINGERPRINT, self._scope(None)), ddl_counts
        return self._names_digest

    def relations(self, mentions: Collection[Mention]) -> Sequence[Relation]:
        return list(relations(self._fetch, self._server, mentions))

    def diagnose(self, topic: str) -> Diagnosis:
        return diagnose(topic, self._server, self._fetch)

    def _hidden_and_denied(self, listed: Collection[TableName], schema: str | None) -> list[Table]:
        """A foreign key names its target even to an account that cannot see it. The gate hides what it knows of."""
        unmet = [rule for rule in self._session.rules.hide_tables if not any(map(rule.is_about, listed))]
        targets = (self._name(*row) for row in (self._fetch(sql.KEY_TARGETS, self._scope(schema)) if unmet else ()))
        return [Table(name) for name in targets if any(rule.is_about(name) for rule in unmet)]

    def _list_indexes(self, schema: str | None) -> Listing:
        rows = []
        for table, indexes in self._indexes(table.name for table in self.tables(schema)).items():
            for index in indexes:
                keys = (
                    (key.text if key.is_expression else DIALECT.spell(key.text)) + " DESC" * key.descending
                    for key in index.keys
                )
                definition = f"{index.method or 'btree'} ({', '.join(keys)})"
                rows.append((DIALECT.spell(index.name), DIALECT.spell_table(table), index.unique, definition))
        return Listing(("name", "table", "unique", "definition"), sorted(rows, key=lambda row: (row[1], row[0])))

    def _list_sequences(self, schema: str | None) -> Listing:
        """Only MariaDB has any. Each is a table of one row, which holds its bounds."""
        sequences = (table for table in self.tables(schema) if table.kind == "sequence")
        return Listing(
            ("name", "comment"), sorted((DIALECT.spell_table(each.name), each.comment) for each in sequences)
        )

    def _list_routines(self, schema: str | None) -> Listing:
        scope, arguments = self._scope(schema), defaultdict(list)
        for in_schema, routine, kind, mode, name, type_name in self._fetch(sql.PARAMETERS, scope):
            direction = f"{mode} " if mode and mode != "IN" else ""
            arguments[in_schema, routine, kind].append(f"{direction}{DIALECT.spell(name)} {type_name}")
        rows = [
            (
                self._spell(in_schema, name),
                kind.lower(),
                ", ".join(arguments[in_schema, name, kind]),
                returns,
                comment or None,
            )
            for in_schema, name, kind, returns, comment in self._fetch(sql.ROUTINES, scope)
        ]
        return Listing(("name", "kind", "arguments", "returns", "comment"), rows)

    def _list_triggers(self, schema: str | None) -> Listing:
        rows = [
            (
                self._spell(in_schema, name),
                self._spell(in_schema, table),
                f"{timing} {event} FOR EACH ROW {action or ''}",
            )
            for in_schema, name, table, timing, event, action in self._fetch(sql.TRIGGERS, self._scope(schema))
        ]
        return Listing(("name", "table", "definition"), rows)

    def _indexes(self, names: Iterable[TableName]) -> dict[TableName, tuple[Index, ...]]:
        query = sql.INDEXES.format(expression="expression" if self._server.is_mysql_from(8, 0, 13) else "NULL")
        return {name: definitions.indexes(rows) for name, rows in self._by_table(query, names).items()}

    def _checks(self, names: Iterable[TableName]) -> dict[TableName, tuple[str, ...]]:
        if self._server.is_mariadb:
            query = sql.MARIADB_CHECKS
        elif self._server.is_mysql_from(8, 0, 16):
            query = sql.MYSQL_CHECKS
        else:
            return {}
        readable = str if self._server.is_mariadb else definitions.unescaped
        found = self._by_table(query, names)
        return {name: tuple(readable(text) for (text,) in rows) for name, rows in found.items()}

    def _foreign_keys(self, names: Sequence[TableName]) -> list[ForeignKey]:
        """Those of these tables, and those that point to them."""
        wanted, everywhere = set(names), self._user_schemas()
        schemas = {name.schema for name in names} | {self._server.database}
        schemas.update(everywhere if len(everywhere) <= _MOST_SCHEMAS_SEARCHED_FOR_KEYS else ())
        plain, pairs = [name.name for name in names], defaultdict(list)
        for name, *ends, column, target_column in self._fetch(sql.FOREIGN_KEYS, list(schemas - {None}), plain, plain):
            source, target = self._name(*ends[:2]), self._name(*ends[2:])
            if source in wanted or target in wanted:
                pairs[name, source, target].append((column, target_column))
        actions = self._key_actions({source for _, source, _ in pairs})
        keys = []
        for (name, source, target), paired in pairs.items():
            columns, target_columns = zip(*paired, strict=True)
            # The two words mean the same here, and each server has a different one for its default.
            rules = (rule.lower().replace("restrict", "no action") for rule in actions.get((source, name), ()))
            keys.append(ForeignKey(name, source, columns, target, target_columns, *rules))
        return keys

    def _key_actions(self, tables: set[TableName]) -> dict[tuple[TableName, str], Sequence[str]]:
        found = self._by_table(sql.KEY_ACTIONS, tables)
        actions = {(table, name): rules for table, rows in found.items() for name, *rules in rows}
        # MariaDB leaves them out for an account that may only SELECT, and yet shows it the CREATE statement.
        if len(hidden := tables - found.keys()) <= _MOST_TABLES_READ_FOR_ACTIONS:
            for table in hidden:
                try:
                    text = self._create_statement(table)
                except LoupeError as error:
                    if error.kind is not ErrorKind.PERMISSION:
                        raise
                else:
                    actions |= {(table, name): rules for name, *rules in definitions.key_actions(text)}
        return actions

    def _create_statement(self, table: TableName) -> str:
        [(_, text, *_)] = self._fetch(f"SHOW CREATE TABLE {DIALECT.spell_table(table)}")
        return str(text)

    def _by_table(self, query: str, tables: Iterable[TableName]) -> defaultdict[TableName, list[Any]]:
        """One query for each database. The server may also answer for a table whose name differs only in case."""
        names = defaultdict(list)
        for table in tables:
            names[table.schema].append(table.name)
        grouped: defaultdict[TableName, list[Any]] = defaultdict(list)
        for schema, in_schema in names.items():
            by_name = defaultdict(list)
            for name, *row in self._fetch(query, schema, in_schema):
                by_name[name].append(row)
            grouped |= {self._name(schema, name): rows for name, rows in by_name.items()}
        return grouped

    def _scope(self, schema: str | None) -> list[str]:
        named = schema or self._server.database
        return [named] if named else self._user_schemas()

    def _user_schemas(self) -> list[str]:
        return [name for name in self.schemas() if name not in sql.SYSTEM_SCHEMAS]

    def _name(self, schema: str | None, name: str) -> TableName:
        return TableName(schema, name, schema == self._server.database)

    def _spell(self, schema: str, name: str) -> str:
        return DIALECT.spell_table(self._name(schema, name))

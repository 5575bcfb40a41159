"""SQLite's catalogue. It needs only `Session.fetch`, so it also serves engines that run SQLite elsewhere."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from dbloupe.engines.contract import Catalog, Listing, Session
from dbloupe.engines.dialect import ascii_lower
from dbloupe.engines.sqlite.definitions import TableDefinition, module_arguments, read_index, read_table, table_comment
from dbloupe.engines.sqlite.dialect import DIALECT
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
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.statement import Mention
from dbloupe.model.values import json_text

# For each table or index, the rows of one pragma.
PragmaRows = Mapping[str, list[Any]]

PRAGMA_COLUMNS = {
    "table_xinfo": ("name", "type", "notnull", "dflt_value", "pk", "hidden"),
    "foreign_key_list": ("id", "seq", "table", "from", "to", "on_update", "on_delete"),
    "index_list": ("name", "unique", "origin"),
    "index_xinfo": ("cid", "name", "desc", "key"),
}
_VIRTUAL = re.compile(r"CREATE\s+VIRTUAL", re.IGNORECASE)
_STORAGE_OF_VIRTUAL_TABLE = re.compile(r"(.+)_(config|content|data|docsize|idx|node|parent|rowid|segdir|segments|stat)")
# A virtual table's own arguments, such as FTS5's rank, which SELECT * leaves out.
_HIDDEN_COLUMN = 1
_BUILT_IN_TABLES = re.compile(r"pragma_.*|dbstat|bytecode|tables_used")
_NAMED = """
SELECT type, name, sql FROM sqlite_master
WHERE type IN ('table', 'view') AND lower(name) IN (SELECT value FROM json_each(?))
"""


class SQLiteCatalog(Catalog):
    # Names that belong to the engine and not to the user.
    internal_prefixes: tuple[str, ...] = ("sqlite_",)

    def __init__(self, session: Session) -> None:
        self._session = session

    def server_info(self) -> ServerInfo:
        # Reading the schema proves that there is a database behind the connection.
        [(version, _)] = self._session.fetch("SELECT sqlite_version(), count(*) FROM sqlite_master")
        return ServerInfo(f"SQLite {version}")

    def schemas(self) -> Sequence[str]:
        return ("main",)

    def tables(self, schema: str | None) -> Sequence[Table]:
        stored = self._stored("table", "view")
        virtual = {name for _, name, _, sql in stored if _VIRTUAL.match(sql)}
        tables = []
        for kind, name, _, sql in stored:
            storage = _STORAGE_OF_VIRTUAL_TABLE.fullmatch(name)
            owner = _named(storage[1]) if storage and storage[1] in virtual else None
            shown_kind = "virtual table" if name in virtual else kind
            tables.append(Table(_named(name), shown_kind, comment=table_comment(sql), part_of=owner))
        return tables

    def estimate_rows(self, tables: Sequence[Table]) -> Mapping[TableName, int]:
        """What ANALYZE last recorded."""
        try:
            rows = self._session.fetch(
                "SELECT tbl, max(CAST(stat AS INTEGER)) FROM sqlite_stat1"
                " WHERE tbl IN (SELECT value FROM json_each(?)) GROUP BY tbl",
                json_text([table.name.name for table in tables]),
            )
        except LoupeError as error:
            if error.kind is not ErrorKind.UNKNOWN_TABLE:
                raise
            return {}
        return {_named(name): count for name, count in rows}

    def details(self, tables: Sequence[Table]) -> Sequence[TableDetail]:
        index_lists = self.pragma("index_list", [table.name.name for table in tables if table.kind == "table"])
        return self._details(tables, index_lists)

    def outlines(self, tables: Sequence[Table]) -> Sequence[TableDetail]:
        return self._details(tables, index_lists={})

    def _details(self, tables: Sequence[Table], index_lists: PragmaRows) -> Sequence[TableDetail]:
        stored = self._stored("table", "index")
        sql_of = {name: sql for _, name, _, sql in stored}
        wanted = [table.name.name for table in tables]
        # A key that points here is recorded only on the table that it points from.
        referring = [name for kind, name, _, sql in stored if kind == "table" and "references" in sql.lower()]
        key_rows = self.pragma("foreign_key_list", referring)
        spelling = {ascii_lower(name): name for name in sql_of}
        targets = {spelling.get(ascii_lower(row[2]), row[2]) for name in wanted for row in key_rows.get(name, ())}
        columns = self.pragma("table_xinfo", list({*wanted, *(targets & sql_of.keys())}))
        index_keys = self.pragma("index_xinfo", [row[0] for rows in index_lists.values() for row in rows])

        outgoing, incoming = defaultdict(list), defaultdict(list)
        for name, rows in key_rows.items():
            for key in _foreign_keys(name, rows, spelling, columns):
                outgoing[key.table].append(key)
                incoming[key.target].append(key)

        def detail(table: Table) -> TableDetail:
            name = table.name.name
            definition = read_table(sql_of.get(name, "") if table.kind == "table" else "")
            primary_key = _primary_key(columns.get(name, ()))
            return TableDetail(
                table,
                tuple(
                    _column(row, definition, primary_key) for row in columns.get(name, ()) if row[5] != _HIDDEN_COLUMN
                ),
                primary_key,
                tuple(outgoing[table.name]),
                tuple(incoming[table.name]),
                tuple(_index(row, index_keys, sql_of) for row in sorted(index_lists.get(name, ()))),
                tuple(definition.checks),
            )

        return [detail(table) for table in tables]

    def ddl(self, table: Table) -> str:
        rows = self._session.fetch(
            "SELECT sql FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE AND sql NOT NULL ORDER BY rowid",
            table.name.name,
        )
        return "\n".join(f"{sql};" for (sql,) in rows)

    def objects(self, kind: str, schema: str | None) -> Listing:
        stored = self._stored({"indexes": "index", "triggers": "trigger"}[kind])
        rows = [(DIALECT.spell(name), DIALECT.spell(table), sql) for _, name, table, sql in stored]
        return Listing(("name", "table", "definition"), rows)

    def records(self, topic: str, table: TableName | None) -> Sequence[Mapping[str, Any]]:
        if topic == "definitions":
            stored = sorted(self._stored("table", "view", "index", "trigger"), key=itemgetter(0))
            wanted = (row for row in stored if not table or row[1] == table.name)
            return [dict(zip(("type", "name", "tbl_name", "sql"), row, strict=True)) for row in wanted]
        assert table
        pragma = {"columns": "table_xinfo", "foreign_keys": "foreign_key_list", "indexes": "index_list"}[topic]
        rows = self.pragma(pragma, [table.name]).get(table.name, ())
        records = (dict(zip(PRAGMA_COLUMNS[pragma], row, strict=True)) for row in rows)
        return [each for each in records if each.get("hidden") != _HIDDEN_COLUMN]

    def relations(self, mentions: Collection[Mention]) -> Sequence[Relation]:
        names = {ascii_lower(mention.name) for mention in mentions}
        internal = {name for name in names if name.startswith(self.internal_prefixes)}
        owners = {name: found[1] for name in names if (found := _STORAGE_OF_VIRTUAL_TABLE.fullmatch(name))}
        stored = self._session.fetch(_NAMED, json_text(list({*names, *owners.values()} - internal)))
        virtual = {ascii_lower(name): _named(name) for _, name, sql in stored if _VIRTUAL.match(sql)}
        columns = self.pragma("table_xinfo", [name for _, name, _ in stored])
        relations = [
            _relation(kind, name, sql, columns.get(name, []), virtual.get(owners.get(ascii_lower(name), "")))
            for kind, name, sql in stored
        ]
        built_in = set(filter(_BUILT_IN_TABLES.fullmatch, names)) - {ascii_lower(name) for _, name, _ in stored}
        return relations + [Relation(_named(name), is_system=True) for name in internal | built_in]

    def pragma(self, pragma: str, names: Sequence[str]) -> PragmaRows:
        """The `PRAGMA_COLUMNS` of one pragma, for as many of the names as can be read."""
        try:
            return self._pragma_of_all(pragma, names) if names else {}
        except LoupeError as error:
            if error.kind not in {ErrorKind.QUERY_FAILED, ErrorKind.UNKNOWN_TABLE, ErrorKind.UNKNOWN_COLUMN}:
                raise
            # One broken view, or a virtual table whose module is missing, must not hide all the rest.
            half = len(names) // 2
            return {**self.pragma(pragma, names[:half]), **self.pragma(pragma, names[half:])} if half else {}

    def _pragma_of_all(self, pragma: str, names: Sequence[str]) -> PragmaRows:
        columns = ", ".join(f'p."{column}"' for column in PRAGMA_COLUMNS[pragma])
        rows = self._session.fetch(
            f"SELECT n.value, {columns} FROM json_each(?) n CROSS JOIN pragma_{pragma}(n.value) p", json_text(names)
        )
        return {name: [row[1:] for row in group] for name, group in groupby(rows, itemgetter(0))}

    def _stored(self, *kinds: str) -> list[Any]:
        """The kind, name, table and CREATE statement of the user's objects."""
        marks = ", ".join("?" * len(kinds))
        rows = self._session.fetch(
            f"SELECT type, name, tbl_name, sql FROM sqlite_master WHERE type IN ({marks}) AND sql NOT NULL ORDER BY 2",
            *kinds,
        )
        return [row for row in rows if not row[2].startswith(self.internal_prefixes)]


def _named(name: str) -> TableName:
    return TableName("main", name)


def _relation(kind: str, name: str, sql: str, rows: Sequence[Any], storage_of: TableName | None) -> Relation:
    is_virtual, key = bool(_VIRTUAL.match(sql)), _primary_key(rows)
    definition = read_table(sql if kind == "table" and not is_virtual else "")
    columns = tuple(_column(row, definition, key) for row in rows if row[5] != _HIDDEN_COLUMN)
    row_ids = {"rowid", "_rowid_", "oid"} - {ascii_lower(column.name) for column in columns}
    has_row_id = kind == "table" and not re.search(r"\bWITHOUT\s+ROWID\b", sql.rpartition(")")[2], re.IGNORECASE)
    # An integer primary key is the row's id under another name.
    alias = next((DIALECT.quote(row[0]) for row in rows if key == (row[0],) and row[1].upper() == "INTEGER"), None)
    return Relation(
        _named(name),
        columns,
        tuple(Column(each, "INTEGER", generated=alias) for each in row_ids if has_row_id),
        query=DIALECT.query_of_view(sql) if kind == "view" else None,
        sources=module_arguments(sql) if is_virtual else (),
        storage_of=storage_of,
    )


def _primary_key(columns: Sequence[Any]) -> tuple[str, ...]:
    return tuple(row[0] for row in sorted(columns, key=lambda row: row[4]) if row[4])


def _column(row: Any, definition: TableDefinition, primary_key: tuple[str, ...]) -> Column:
    name, declared_type, not_null, default = row[:4]
    key = ascii_lower(name)
    is_rowid = primary_key == (name,) and declared_type.upper() == "INTEGER"
    return Column(
        name,
        declared_type or "ANY",
        nullable=not (not_null or is_rowid),
        default=default,
        generated=definition.expressions.get(key),
        comment=definition.comments.get(key),
        enum_values=definition.enum_values.get(key, ()),
    )


def _foreign_keys(table: str, rows: list[Any], spelling: Mapping[str, str], columns: PragmaRows) -> list[ForeignKey]:
    """SQLite keeps a key's target as it was typed: in any letter case, and perhaps without its columns."""
    keys = []
    # The keys are numbered from the last to the first.
    for number, group in groupby(sorted(rows, key=lambda row: (-row[0], row[1])), lambda row: row[0]):
        parts = list(group)
        _, _, typed_target, _, _, on_update, on_delete = parts[0]
        target = spelling.get(ascii_lower(typed_target), typed_target)
        named = tuple(_as_stored(part[4], columns.get(target, ())) for part in parts if part[4])
        own = tuple(part[3] for part in parts)
        target_columns = named or _primary_key(columns.get(target, ()))
        actions = on_delete.lower(), on_update.lower()
        keys.append(ForeignKey(None, _named(table), own, _named(target), target_columns, *actions, number=number))
    return keys


def _as_stored(typed: str, columns: Sequence[Any]) -> str:
    return next((row[0] for row in columns if ascii_lower(row[0]) == ascii_lower(typed)), typed)


def _index(row: Any, index_keys: PragmaRows, sql_of: Mapping[str, str]) -> Index:
    name, unique, origin = row
    # An expression has a negative column number, and on some servers a name too.
    parts = [
        (column if number >= 0 else None, bool(descending))
        for number, column, descending, is_key in index_keys.get(name, ())
        if is_key
    ]
    sql = sql_of.get(name, "")
    needs_text = any(column is None for column, _ in parts) or "where" in sql.lower()
    texts, where = read_index(sql) if needs_text else ([], None)
    keys = tuple(
        IndexKey(texts[position] if column is None else column, column is None, descending)
        for position, (column, descending) in enumerate(parts)
    )
    return Index(name, keys, bool(unique), primary=origin == "pk", where=where)

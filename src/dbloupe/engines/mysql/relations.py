"""The tables and views that a statement's names may mean."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from dbloupe.engines.mysql import definitions
from dbloupe.engines.mysql.catalog_sql import OF_TABLES, SYSTEM_SCHEMAS
from dbloupe.engines.mysql.dialect import DIALECT
from dbloupe.engines.mysql.mentions import Fetch, by_database
from dbloupe.engines.mysql.server import Server
from dbloupe.model.catalog import Column, Relation, TableName
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.statement import Mention

# Their rows are those of other tables.
_ENGINES_WITHOUT_ROWS = frozenset({"MRG_MYISAM", "FEDERATED", "SPIDER", "CONNECT", "OQGRAPH"})
_TABLES = f"""
SELECT table_schema, table_name, table_type, engine, create_options FROM information_schema.tables WHERE {OF_TABLES}
"""
_PARTITION_KEYS = f"""
SELECT partition_expression, subpartition_method, subpartition_expression
FROM information_schema.partitions WHERE {OF_TABLES} LIMIT 1
"""
_VIEWS = f"SELECT table_name, view_definition FROM information_schema.views WHERE {OF_TABLES}"
_COLUMNS = f"""
SELECT table_name, column_name, data_type, generation_expression, extra, column_key
FROM information_schema.columns WHERE {OF_TABLES} ORDER BY ordinal_position
"""


def relations(fetch: Fetch, server: Server, mentions: Collection[Mention]) -> Iterator[Relation]:
    for schema, within in by_database(fetch, server.database, mentions).items():
        names = list({mention.name for mention in within})
        if schema.lower() in SYSTEM_SCHEMAS:
            yield from (Relation(TableName(schema, name, schema == server.database), is_system=True) for name in names)
        elif names and (tables := fetch(_TABLES, schema, names)):
            yield from _in_database(fetch, server, tables)


def _in_database(fetch: Fetch, server: Server, tables: list[Any]) -> Iterator[Relation]:
    schema = tables[0][0]
    views = [name for _, name, kind, *_ in tables if kind == "VIEW"]
    queries = dict(fetch(_VIEWS, schema, views)) if views else {}
    if server.is_mariadb:
        queries |= {name: _shown_query(fetch, schema, name) for name, text in queries.items() if not text}
    rows = defaultdict(list)
    for table, *row in fetch(_COLUMNS, schema, [name for _, name, *_ in tables]):
        rows[table].append(row)
    readable = str if server.is_mariadb else definitions.unescaped
    for _, name, kind, engine, options in tables:
        listed: list[Column] = []
        keys = " ".join(DIALECT.quote(row[0]) for row in rows[name] if row[-1] in {"PRI", "UNI"})
        unlisted = [Column("_rowid", "int", generated=keys)]
        for column, type_name, expression, extra, _ in rows[name]:
            made = Column(column, type_name, generated=readable(expression or ""))
            (unlisted if "INVISIBLE" in (extra or "").upper() else listed).append(made)
        # Without SHOW VIEW, a view's text is empty.
        is_opaque = not queries.get(name) if kind == "VIEW" else (engine or "").upper() in _ENGINES_WITHOUT_ROWS
        table = TableName(schema, name, schema == server.database)
        key = _partition_key(fetch, table, keys) if "partitioned" in (options or "") else ""
        query = queries.get(name) or None
        yield Relation(table, tuple(listed), tuple(unlisted), query=query, is_opaque=is_opaque, key_within=key)


def _shown_query(fetch: Fetch, schema: str, view: str) -> str:
    """MariaDB's catalogue keeps a view's text from an account that may read only some of its columns."""
    try:
        [(_, text, *_)] = fetch(f"SHOW CREATE VIEW {DIALECT.quote(schema)}.{DIALECT.quote(view)}")
    except LoupeError as error:
        if error.kind is not ErrorKind.PERMISSION:
            raise
        return ""
    return DIALECT.query_of_view(text)


def _partition_key(fetch: Fetch, table: TableName, unique_keys: str) -> str:
    """KEY () with no columns goes by the table's own key."""
    rows = fetch(_PARTITION_KEYS, table.schema, [table.name])
    return " ".join(f"{key or unique_keys} {(subkey or unique_keys) if method else ''}" for key, method, subkey in rows)

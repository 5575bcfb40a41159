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
from dbloupe.model.statement import Mention

# Their rows are those of other tables.
_ENGINES_WITHOUT_ROWS = frozenset({"MRG_MYISAM", "FEDERATED", "SPIDER", "CONNECT", "OQGRAPH"})
_TABLES = f"SELECT table_schema, table_name, table_type, engine FROM information_schema.tables WHERE {OF_TABLES}"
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
    views = [name for _, name, kind, _ in tables if kind == "VIEW"]
    queries = dict(fetch(_VIEWS, schema, views)) if views else {}
    rows = defaultdict(list)
    for table, *row in fetch(_COLUMNS, schema, [name for _, name, _, _ in tables]):
        rows[table].append(row)
    readable = str if server.is_mariadb else definitions.unescaped
    for _, name, kind, engine in tables:
        listed: list[Column] = []
        keys = " ".join(DIALECT.quote(row[0]) for row in rows[name] if row[-1] in {"PRI", "UNI"})
        unlisted = [Column("_rowid", "int", generated=keys)]
        for column, type_name, expression, extra, _ in rows[name]:
            made = Column(column, type_name, generated=readable(expression or ""))
            (unlisted if "INVISIBLE" in (extra or "").upper() else listed).append(made)
        # Without SHOW VIEW, a view's text is empty.
        is_opaque = not queries.get(name) if kind == "VIEW" else (engine or "").upper() in _ENGINES_WITHOUT_ROWS
        table = TableName(schema, name, schema == server.database)
        yield Relation(table, tuple(listed), tuple(unlisted), query=queries.get(name) or None, is_opaque=is_opaque)

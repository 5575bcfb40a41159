"""The catalogue's queries. Names stand in them as literals, by which Trino narrows what it asks a connector for."""

from collections.abc import Sequence

from dbloupe.engines.trino.dialect import DIALECT
from dbloupe.engines.trino.parameters import literal

# Tables of one catalog, each as its schema and its name.
Names = Sequence[tuple[str, str]]

# Past this, Trino reads whole schemas anyway.
_MOST_NAMES = 100

CATALOGS = "SELECT catalog_name, connector_name FROM system.metadata.catalogs ORDER BY 1"


def schemas(catalog: str) -> str:
    return f"SELECT schema_name FROM {DIALECT.quote(catalog)}.information_schema.schemata"


def tables(catalog: str, schema: str | None) -> str:
    wanted = f"= {literal(schema)}" if schema else "<> 'information_schema'"
    return f"""
        SELECT table_schema, table_name, if(table_type = 'VIEW', 'view', 'table')
        FROM {DIALECT.quote(catalog)}.information_schema.tables WHERE table_schema {wanted}
        UNION ALL
        SELECT schema_name, name, 'materialized view'
        FROM system.metadata.materialized_views WHERE catalog_name = {literal(catalog)} AND schema_name {wanted}"""


def columns(catalog: str, names: Names) -> str:
    """The last two are hidden columns, which SHOW COLUMNS reads too."""
    return f"""
        SELECT table_schema, table_name, ordinal_position, column_name, data_type, is_nullable, column_default,
            comment, extra_info
        FROM {DIALECT.quote(catalog)}.information_schema.columns WHERE {_among("table_schema", names)}"""


def comments(catalog: str, names: Names) -> str:
    return f"""
        SELECT schema_name, table_name, comment FROM system.metadata.table_comments
        WHERE catalog_name = {literal(catalog)} AND {_among("schema_name", names)} AND comment <> ''"""


def _among(schema_column: str, names: Names) -> str:
    """It may let other tables through as well."""
    in_schemas, in_tables = (", ".join(map(literal, sorted(set(part)))) for part in zip(*names, strict=True))
    return f"{schema_column} IN ({in_schemas})" + f" AND table_name IN ({in_tables})" * (len(names) <= _MOST_NAMES)

"""A table's definition, rebuilt from the catalogue: HANA keeps no text of it."""

from collections.abc import Iterable

from dbloupe.engines.hana.dialect import DIALECT
from dbloupe.model.catalog import Column, ForeignKey, Index, TableDetail


def create_table(detail: TableDetail, store: str) -> str:
    name = DIALECT.spell_table(detail.table.name)
    # HANA makes an index for each key, under a name that no user may give.
    unnamed = [index for index in detail.indexes if index.primary or (index.unique and index.name.startswith("_SYS_"))]
    parts = [
        *map(_column, detail.columns),
        *([f"PRIMARY KEY ({_names(detail.primary_key)})"] if detail.primary_key else []),
        *(f"UNIQUE ({_names(key.text for key in index.keys)})" for index in unnamed if not index.primary),
        *map(_foreign_key, detail.foreign_keys),
        *(f"CHECK ({check})" for check in detail.checks),
    ]
    body = ",\n  ".join(parts)
    comment = f" COMMENT {literal(detail.table.comment)}" if detail.table.comment else ""
    return "\n".join(
        [
            "-- Rebuilt from the catalogue, without partitioning and storage options.",
            f"CREATE {store} TABLE {name} (\n  {body}\n){comment};",
            *(_index(index, name) for index in detail.indexes if index not in unnamed),
        ]
    )


def _column(column: Column) -> str:
    parts = (
        DIALECT.spell(column.name),
        column.type,
        column.default and f"DEFAULT {column.default}",
        column.generated and f"GENERATED {column.generated}",
        None if column.nullable else "NOT NULL",
        column.comment and f"COMMENT {literal(column.comment)}",
    )
    return " ".join(filter(None, parts))


def _foreign_key(key: ForeignKey) -> str:
    return (
        f"FOREIGN KEY ({_names(key.columns)}) REFERENCES {DIALECT.spell_table(key.target)} "
        f"({_names(key.target_columns)}) ON UPDATE {key.on_update.upper()} ON DELETE {key.on_delete.upper()}"
    )


def _index(index: Index, table: str) -> str:
    keys = ", ".join(DIALECT.spell(key.text) + " DESC" * key.descending for key in index.keys)
    return f"CREATE {'UNIQUE ' * index.unique}INDEX {DIALECT.spell(index.name)} ON {table} ({keys});"


def _names(names: Iterable[str]) -> str:
    return ", ".join(map(DIALECT.spell, names))


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"

"""A table's description as a reply shows it: names spelt for SQL, and nothing that is only a default."""

from collections.abc import Iterable
from typing import Any

from dbloupe.engines import Dialect
from dbloupe.model.catalog import Column, ForeignKey, Index, IndexKey, TableDetail


def describe(detail: TableDetail, dialect: Dialect) -> dict[str, Any]:
    table = detail.table
    return _present(
        name=dialect.spell_table(table.name),
        kind=table.kind,
        estimated_rows=table.estimated_rows,
        comment=table.comment,
        part_of=table.part_of and dialect.spell_table(table.part_of),
        partitioned_by=detail.partitioned_by,
        partitions=table.partitions or None,
    ) | {
        "columns": [_column(column, dialect) for column in detail.columns],
        **_present(
            primary_key=_names(detail.primary_key, dialect),
            foreign_keys=[_key(key, dialect) for key in detail.foreign_keys],
            referenced_by=[_key(key, dialect, incoming=True) for key in detail.referenced_by],
            indexes=[_index(index, dialect) for index in detail.indexes if not index.primary],
            checks=list(detail.checks),
        ),
    }


def _column(column: Column, dialect: Dialect) -> dict[str, Any]:
    return {"name": dialect.spell(column.name), "type": column.type} | _present(
        masked=column.is_masked,
        not_null=not column.nullable,
        default=column.default,
        generated=column.generated,
        values=list(column.enum_values),
        comment=column.comment,
    )


def _key(key: ForeignKey, dialect: Dialect, *, incoming: bool = False) -> dict[str, Any]:
    return _present(
        table=incoming and dialect.spell_table(key.table),
        columns=_names(key.columns, dialect),
        to_table=not incoming and dialect.spell_table(key.target),
        to_columns=_names(key.target_columns, dialect),
        on_delete=key.on_delete != "no action" and key.on_delete,
        on_update=key.on_update != "no action" and key.on_update,
    )


def _index(index: Index, dialect: Dialect) -> dict[str, Any]:
    return _present(
        name=dialect.spell(index.name),
        columns=[_index_key(key, dialect) for key in index.keys],
        unique=index.unique,
        method=index.method,
        where=index.where,
    )


def _index_key(key: IndexKey, dialect: Dialect) -> str:
    return (key.text if key.is_expression else dialect.spell(key.text)) + " DESC" * key.descending


def _names(names: Iterable[str], dialect: Dialect) -> list[str]:
    return [dialect.spell(name) for name in names]


def _present(**facts: object) -> dict[str, Any]:
    return {name: fact for name, fact in facts.items() if fact is not None and fact is not False and fact != []}

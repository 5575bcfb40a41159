"""Exact row counts."""

from dbloupe.gate.visit import Visit
from dbloupe.model.catalog import TableName


def count_rows(visit: Visit, table: TableName) -> int:
    with visit.stream(f"SELECT COUNT(*) FROM {visit.dialect.spell_table(table)}", {}) as cursor:
        [[count]] = cursor.rows
    return int(str(count))

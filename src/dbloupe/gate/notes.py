"""The owner's notes, joined to the comments that the database holds."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from dbloupe.model.catalog import Column, Table, TableDetail, TableName

Commented = TypeVar("Commented", Table, Column)


class Notes:
    """By `[schema.]table[.column]`, in any letter case."""

    def __init__(self, notes: Mapping[str, str]) -> None:
        self._notes = {name.casefold(): note for name, note in notes.items()}

    def on_table(self, table: Table) -> Table:
        return self._noted(table, table.name, "")

    def on_detail(self, detail: TableDetail) -> TableDetail:
        if not self._notes:
            return detail
        columns = tuple(self._noted(column, detail.table.name, f".{column.name}") for column in detail.columns)
        return replace(detail, table=self.on_table(detail.table), columns=columns)

    def _noted(self, subject: Commented, table: TableName, rest: str) -> Commented:
        name = (table.name + rest).casefold()
        note = self._notes.get(f"{table.schema}.".casefold() + name) or self._notes.get(name)
        if not note or note in (subject.comment or ""):
            return subject
        # First, since a long comment is cut at its end.
        return replace(subject, comment=f"{note} | {subject.comment}" if subject.comment else note)

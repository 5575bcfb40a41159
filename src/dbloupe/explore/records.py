"""One row and its neighbours over declared keys.

Each neighbour is found by a join to the row itself, so no key's value has to survive a trip out and back.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from dbloupe.explore.joins import join_condition
from dbloupe.gate.names import find_column
from dbloupe.gate.visit import Visit
from dbloupe.model.catalog import ForeignKey, Table
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.kinds import as_parameter
from dbloupe.model.results import Rows
from dbloupe.model.values import ValueForm, exact


@dataclass(frozen=True, slots=True)
class Hop:
    key: ForeignKey
    outgoing: bool
    table: str
    condition: str
    sql: str


class Record:
    def __init__(self, visit: Visit, table: Table, key: Mapping[str, object], form: ValueForm = exact) -> None:
        self._visit, self._dialect, self._form = visit, visit.dialect, form
        self._table = visit.details([table])[0]
        self.name = self._dialect.spell_table(self._table.table.name)
        if not key or any(isinstance(value, list | dict) for value in key.values()):
            raise self._bad_key("key must give a single value for each of its columns")
        conditions, self._params = [], {}
        for place, (name, value) in enumerate(key.items()):
            column = find_column(name, self._table, self._dialect)
            self._params[f"k{place}"] = as_parameter(value, column)
            conditions.append(
                f"r.{self._dialect.spell(column.name)} " + ("IS NULL" if value is None else f"= :k{place}")
            )
        self._where = " AND ".join(conditions)

    def row(self) -> Rows:
        sql = f"SELECT r.* FROM {self.name} r WHERE {self._where} LIMIT 1"
        rows = self._visit.query(sql, self._params, form=self._form)
        with self._visit.stream(f"SELECT 1 FROM {self.name} r WHERE {self._where} LIMIT 2", self._params) as cursor:
            if len(list(cursor.rows)) > 1:
                raise self._bad_key(f"several rows of {self.name} have this key")
        return rows

    def hops(self) -> Iterator[Hop]:
        yield from (self._hop(key, outgoing=True) for key in self._table.foreign_keys)
        yield from (self._hop(key, outgoing=False) for key in self._table.referenced_by)

    def follow(self, hop: Hop, most_rows: int) -> Rows:
        return self._visit.query(f"{hop.sql} LIMIT {most_rows + 1}", self._params, most_rows, form=self._form)

    def _hop(self, key: ForeignKey, *, outgoing: bool) -> Hop:
        source, target = self._dialect.spell_table(key.table), self._dialect.spell_table(key.target)
        other, (left, right) = (target, "ro") if outgoing else (source, "or")
        on = join_condition(self._dialect, left, key.columns, right, key.target_columns)
        shown = join_condition(self._dialect, source, key.columns, target, key.target_columns)
        return Hop(
            key, outgoing, other, shown, f"SELECT o.* FROM {self.name} r JOIN {other} o ON {on} WHERE {self._where}"
        )

    def _bad_key(self, message: str) -> LoupeError:
        primary = ", ".join(map(self._dialect.spell, self._table.primary_key))
        advice = f"Its primary key is {primary}." if primary else "It has no primary key; add columns, or use query."
        return LoupeError(ErrorKind.INVALID_ARGUMENT, message, advice)

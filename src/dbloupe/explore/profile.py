"""What a table's columns hold. The database does the counting, so its own collation and order apply."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from dbloupe.gate.budget import shorten
from dbloupe.gate.visit import Visit
from dbloupe.model.catalog import Column, TableDetail
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.kinds import Kind, kind_of
from dbloupe.model.values import Value, exact

SAMPLE_ROWS = 50_000
_COMMON_VALUES, _FEW_VALUES = 5, 12
_VALUE_CHARS = 80
_UNGROUPED = frozenset({Kind.OPAQUE, Kind.BINARY, Kind.LONG_TEXT})
_ORDERED = frozenset({Kind.INTEGER, Kind.NUMBER, Kind.TIME, Kind.TEXT})
# Not views, for which no engine takes a sample.
_SAMPLED_KINDS = frozenset({"table", "partitioned table", "materialized view"})


@dataclass(frozen=True, slots=True)
class _Source:
    """What follows FROM, and LIMIT if any."""

    table: str
    limit: str = ""

    def values(self, column: str) -> str:
        return f"(SELECT {column} AS v FROM {self.table}{self.limit}) s"


class Profile:
    def __init__(self, visit: Visit, table: TableDetail, *, whole: bool) -> None:
        self._visit = visit
        self._source = _Source(
            visit.dialect.spell_table(table.table.name), "" if whole else f" LIMIT {SAMPLE_ROWS + 1}"
        )
        self.rows_read = self._count()
        self.is_sampled = not whole and self.rows_read > SAMPLE_ROWS
        self.is_spread = False
        if self.is_sampled:
            self._source, self.rows_read = _Source(self._source.table, f" LIMIT {SAMPLE_ROWS}"), SAMPLE_ROWS
            self._spread_over(table)

    def columns(self, columns: Sequence[Column]) -> Iterator[dict[str, Any]]:
        for column in columns:
            name = self._visit.dialect.spell(column.name)
            values, kind = self._source.values(name), kind_of(column)
            facts = None if kind in _UNGROUPED else self._by_groups(values, ordered=kind in _ORDERED)
            if facts is None:
                [[nulls]] = self._ask(f"SELECT count(*) FROM {values} WHERE v IS NULL")
                facts = {"nulls": nulls}
            yield {"name": name, "type": column.type} | facts

    def _spread_over(self, table: TableDetail) -> None:
        """The first rows are often the oldest. Where the engine can, the sample comes from all over."""
        clause, rows = self._visit.dialect.phrasebook.sample, table.table.estimated_rows or 0
        if not clause or rows <= SAMPLE_ROWS or table.table.kind not in _SAMPLED_KINDS:
            return
        if not self._visit.may_sample(table.table.name):
            return
        first_rows = self._source
        # A little under the limit, which is there for an estimate that is too low.
        share = f"{max(90 * SAMPLE_ROWS / rows, 0.000001):.6f}"
        self._source = _Source(f"{first_rows.table} {clause.format(share)}", first_rows.limit)
        if (count := self._count()) > SAMPLE_ROWS / 10:
            self.rows_read, self.is_spread = count, count < SAMPLE_ROWS
        else:
            self._source = first_rows

    def _by_groups(self, values: str, *, ordered: bool) -> dict[str, Any] | None:
        """None for a type that the engine cannot group."""
        groups = f"SELECT v, count(*) AS n FROM {values} WHERE v IS NOT NULL GROUP BY v"
        try:
            [[distinct, filled, *ends]] = self._ask(
                f"SELECT count(*), sum(n){', min(v), max(v)' * ordered} FROM ({groups}) g"
            )
        except LoupeError as error:
            if error.kind is not ErrorKind.QUERY_FAILED:
                raise
            return None
        distinct, filled = _whole(distinct), _whole(filled)
        facts: dict[str, Any] = {"nulls": max(0, self.rows_read - filled), "distinct": distinct}
        if filled and ends:
            facts |= {"min": ends[0], "max": ends[1]}
        if distinct < filled or 0 < distinct <= _FEW_VALUES:
            few = distinct <= _FEW_VALUES
            common = self._ask(f"{groups} ORDER BY n DESC, v LIMIT {_FEW_VALUES if few else _COMMON_VALUES}")
            facts["common"] = [pair for pair in common if few or _whole(pair[1]) > 1]
        return facts

    def _count(self) -> int:
        return _whole(self._ask(f"SELECT count(*) FROM {self._source.values('1')}")[0][0])

    def _ask(self, sql: str) -> list[list[Value]]:
        with self._visit.stream(sql, {}) as cursor:
            return [[shorten(exact(cell, _VALUE_CHARS + 1), _VALUE_CHARS) for cell in row] for row in cursor.rows]


def _whole(count: object) -> int:
    """Engines give a sum as an integer, a decimal or a float, and as null for no rows."""
    return round(float(str(count or 0)))

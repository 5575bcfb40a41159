"""Finding where a value is stored.

The first rows of every table are compared here, which also finds abbreviations and slips. Only then does the database
scan the larger tables, one column at a time, so that one huge table cannot use up the time of all the others.
"""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice

from dbloupe.explore.likeness import Match, Wanted
from dbloupe.gate.budget import shorten
from dbloupe.gate.connection import Connection
from dbloupe.gate.visit import Visit
from dbloupe.model.catalog import Column, TableDetail, TableName
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoupeError, first_few
from dbloupe.model.kinds import Kind, kind_of
from dbloupe.model.results import Cursor
from dbloupe.model.values import exact

FIRST_ROWS = 2000
_MOST_CANDIDATES = 100_000
_VALUES_OF_A_COLUMN, _VALUE_CHARS = 5, 200
_TABLES_NAMED = 8
# The rest of the time limit is for stopping a query and replying.
_SHARE_OF_TIME = 0.8
_LEAST_SECONDS = 0.05
_OUT_OF_TIME = "time ran out"

Step = Callable[[TableDetail, Visit], None]


class ValueSearch:
    """Its results outlive a visit that runs out of time."""

    def __init__(self, connection: Connection, text: str) -> None:
        self._connection, self._dialect = connection, connection.dialect
        self._wanted = Wanted(text)
        self._kinds = {Kind.TEXT, Kind.LONG_TEXT, Kind.LABEL, Kind.OTHER}
        if re.fullmatch(r"-?[0-9]{1,18}", self._wanted.text):
            self._kinds.add(Kind.INTEGER)
        self._lock = threading.Lock()
        self._found: defaultdict[tuple[TableName, str], set[tuple[Match, str]]] = defaultdict(set)
        # Why each table has not been looked at, or has been only in its first rows.
        self._unread: dict[TableName, str] = {}
        self._partly_read: dict[TableName, str] = {}
        self._left_out_views = False

    async def run(self, names: Sequence[str]) -> Cursor:
        deadline = Deadline(self._connection.limits.timeout * _SHARE_OF_TIME)
        tables = await self._connection.visit(partial(self._choose, names), deadline.seconds_left)
        self._unread = dict.fromkeys((each.table.name for each in tables), _OUT_OF_TIME)
        for place, table in enumerate(tables):
            await self._attempt(self._read_first_rows, table, deadline, len(tables) - place, self._unread)
        large = [each for each in tables if each.table.name in self._partly_read]
        for place, table in enumerate(large):
            await self._attempt(self._scan, table, deadline, len(large) - place, self._partly_read)
        with self._lock:
            return Cursor(["table", "column", "value", "match"], ["text"] * 4, self._rows(), self._notes())

    async def _attempt(
        self, step: Step, table: TableDetail, deadline: Deadline, tables_left: int, reasons: dict[TableName, str]
    ) -> None:
        if deadline.seconds_left < _LEAST_SECONDS:
            return
        try:
            await self._connection.visit(partial(step, table), deadline.seconds_left / min(tables_left, 3))
        except LoupeError as error:
            if error.kind is not ErrorKind.TIMEOUT:
                reasons[table.table.name] = error.kind.value

    def _choose(self, names: Sequence[str], visit: Visit) -> list[TableDetail]:
        if names:
            tables = visit.details(list(dict.fromkeys(map(visit.table, names))))
        else:
            everything = visit.snapshot().tables
            tables = [each for each in everything if each.table.kind not in {"view", "foreign table", "synonym"}]
            self._left_out_views = len(tables) < len(everything)
        return sorted(filter(self._columns, tables), key=lambda each: each.table.estimated_rows or 0)

    def _columns(self, table: TableDetail) -> list[Column]:
        return [column for column in table.columns if kind_of(column) in self._kinds]

    def _read_first_rows(self, table: TableDetail, visit: Visit) -> None:
        name, columns = table.table.name, self._columns(table)
        listed = ", ".join(self._dialect.spell(column.name) for column in columns)
        seen: list[set[int]] = [set() for _ in columns]
        count = 0
        with visit.stream(
            f"SELECT {listed} FROM {self._dialect.spell_table(name)} LIMIT {FIRST_ROWS + 1}", {}
        ) as cursor:
            for row in cursor.rows:
                count += 1
                for column, hashes, cell in zip(columns, seen, row, strict=True):
                    if cell is not None and hash(text := str(exact(cell))) not in hashes:
                        hashes.add(hash(text))
                        self._consider(name, column, text)
        with self._lock:
            self._unread.pop(name, None)
            if count > FIRST_ROWS:
                self._partly_read[name] = _OUT_OF_TIME

    def _scan(self, table: TableDetail, visit: Visit) -> None:
        name, reason = table.table.name, None
        for column in self._columns(table):
            try:
                with visit.stream(*self._candidates(name, column)) as cursor:
                    rows = iter(cursor.rows)
                    for (cell,) in islice(rows, _MOST_CANDIDATES):
                        self._consider(name, column, str(exact(cell)))
                    reason = "too many candidates" if next(rows, None) else reason
            except LoupeError as error:
                if error.kind is not ErrorKind.QUERY_FAILED:
                    raise
                reason = f"{self._dialect.spell(column.name)} cannot be filtered"
        with self._lock:
            self._partly_read.pop(name, None)
            self._partly_read |= {name: reason} if reason else {}

    def _candidates(self, table: TableName, column: Column) -> tuple[str, dict[str, object]]:
        """A query that lets through at least the values that contain the text."""
        phrasebook, name = self._dialect.phrasebook, self._dialect.spell(column.name)
        source = f"FROM {self._dialect.spell_table(table)} WHERE"
        if kind_of(column) is Kind.INTEGER:
            return f"SELECT {name} {source} {name} = :wanted LIMIT 1", {"wanted": int(self._wanted.text)}
        text = phrasebook.as_text.format(name)
        params: dict[str, object] = {"loose": self._wanted.loose_pattern}
        condition = f"{text} LIKE :loose"
        if phrasebook.has_non_ascii:
            condition = f"lower({text}) LIKE :plain OR ({phrasebook.has_non_ascii.format(text)} AND {condition})"
            params["plain"] = self._wanted.plain_pattern
        return f"SELECT DISTINCT {text} {source} {condition} LIMIT {_MOST_CANDIDATES + 1}", params

    def _consider(self, table: TableName, column: Column, stored: str) -> None:
        match = self._wanted.match(stored)
        if match is None or (kind_of(column) is Kind.INTEGER and stored != self._wanted.text):
            return
        with self._lock:
            best = self._found[table, column.name]
            best.add((match, str(shorten(stored, _VALUE_CHARS))))
            # One more than is shown, to know that there are more.
            if len(best) > _VALUES_OF_A_COLUMN + 1:
                best.remove(max(best, key=_rank))

    def _rows(self) -> list[list[str]]:
        found = sorted(
            (match, self._dialect.spell_table(table), self._dialect.spell(column), value)
            for (table, column), values in self._found.items()
            for match, value in sorted(values, key=_rank)[:_VALUES_OF_A_COLUMN]
        )
        return [
            [table, column, value, match.name.lower()]
            for match, table, column, value in found
            if match is not Match.SIMILAR or found[0][0] is not Match.SAME
        ]

    def _notes(self) -> list[str]:
        notes = [*self._explained("Not searched", self._unread)]
        notes += self._explained(f"Searched in full only in the first {FIRST_ROWS} rows", self._partly_read)
        notes += ["Name fewer tables to give each more time."] * any(_OUT_OF_TIME in note for note in notes)
        if any(len(values) > _VALUES_OF_A_COLUMN for values in self._found.values()):
            notes.append(f"Only the best {_VALUES_OF_A_COLUMN} values of a column are shown.")
        if not self._found:
            notes.append("Dates, decimals, JSON, arrays and binary columns are not searched.")
        return notes + ["Views are searched only when named in tables."] * self._left_out_views

    def _explained(self, heading: str, reasons: dict[TableName, str]) -> Iterable[str]:
        for reason in dict.fromkeys(reasons.values()):
            names = [self._dialect.spell_table(name) for name, each in reasons.items() if each == reason]
            yield f"{heading} ({reason}): {first_few(names, _TABLES_NAMED)}."


def _rank(found: tuple[Match, str]) -> tuple[Match, int, str]:
    return found[0], len(found[1]), found[1]

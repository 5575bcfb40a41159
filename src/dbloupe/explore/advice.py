"""Turning a database's complaint into the fix. Names come from the catalogue that the caller may see."""

import re
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import TypeVar

from dbloupe.engines import Dialect, Habit
from dbloupe.gate.connection import Connection
from dbloupe.gate.names import NO_SIMILAR_TABLE
from dbloupe.gate.visit import Visit
from dbloupe.guard.lexer import Token, name_of, tokenize
from dbloupe.guard.references import Reference, references
from dbloupe.guard.tokens import Tokens
from dbloupe.model.catalog import TableDetail
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.results import Rows

T = TypeVar("T")

_MISTAKES = frozenset({ErrorKind.SYNTAX, ErrorKind.UNKNOWN_TABLE, ErrorKind.UNKNOWN_COLUMN, ErrorKind.QUERY_FAILED})
# An error is not held up for longer than this to find advice.
_SECONDS_TO_LOOK = 5.0
_NAMED = 3
# A syntax error may point anywhere after these. All other habits are blamed only when the message names them.
_DERAIL_THE_PARSER = frozenset(
    {Habit.ROW_LIMIT, Habit.NAME_QUOTES, Habit.ANY_CASE, Habit.CAST, Habit.YEAR, Habit.ADD_DAYS}
)
_SPELT_OTHERWISE = "Nothing matched. If the text may be stored in another spelling, find_value shows it."


async def with_advice(connection: Connection, sql: str, running: Awaitable[T]) -> T:
    """For a visit that runs `sql`."""
    deadline = Deadline(connection.limits.timeout)
    try:
        return await running
    except LoupeError as error:
        if error.kind in _MISTAKES:
            with suppress(LoupeError):
                mistake = _Mistake(error, sql, connection.dialect)
                advice = mistake.habit()
                if not advice and error.kind is not ErrorKind.QUERY_FAILED:
                    advice = await connection.visit(mistake.name, min(_SECONDS_TO_LOOK, deadline.seconds_left))
                # Where the catalogue had nothing to offer, the engine's own hint says more.
                if advice and not (advice == NO_SIMILAR_TABLE and error.suggestion):
                    error.suggestion = advice
        raise


def note_on_nothing_found(rows: Rows, sql: str, params: Mapping[str, object], dialect: Dialect) -> str | None:
    if rows.truncated or rows.rows not in ([], [[0]], [[None]]):
        return None
    tokens, filters = Tokens(tokenize(sql, dialect.lexicon)), False
    for index, token in enumerate(tokens.all):
        filters |= token.key in {"WHERE", "HAVING", "ON"}
        if filters and (token.key in {"=", "LIKE", "ILIKE"} or tokens.keys(index, 2) == "IN ("):
            operand = tokens.skip(index + 1, "(")
            given = params.get(tokens[operand + 1].text) if tokens[operand].key == ":" else None
            text = tokens[operand].text if tokens[operand].kind == "string" else given
            if isinstance(text, str | list) and re.search(r"[^\W\d]", str(text)):
                return _SPELT_OTHERWISE
    return None


class _Mistake:
    def __init__(self, error: LoupeError, sql: str, dialect: Dialect) -> None:
        self._kind, self._message, self._dialect = error.kind, error.message.partition("\n")[0].casefold(), dialect
        self._tokens = Tokens(tokenize(sql, dialect.lexicon))

    def habit(self) -> str | None:
        """This dialect's form of what was written as in another."""
        keys = " ".join(token.text if token.kind == "number" else token.key or "?" for token in self._tokens.all)
        suspects = []
        for habit in Habit:
            form = self._dialect.phrasebook.form_of(habit)
            for found in re.finditer(rf"(?<!\w)(?:{habit.value})", keys) if form else ():
                written = found[found.lastindex or 0].replace(" ", "")
                is_named = self._is_named(written) and (self._kind is ErrorKind.SYNTAX or written.isidentifier())
                # To these parsers TOP is a column and [x] a list, so they complain of something else.
                derails = habit in _DERAIL_THE_PARSER and self._kind is ErrorKind.SYNTAX
                if (is_named or derails) and written not in self._dialect.phrasebook.accepts.split():
                    suspects.append((not is_named, f"In place of {written}, this database takes {form}."))
        return min(suspects, key=lambda suspect: suspect[0])[1] if suspects else None

    def name(self, visit: Visit) -> str | None:
        """The table or column that was probably meant."""
        named: list[tuple[Reference, TableDetail]] = []
        for reference in references(self._tokens, self._dialect):
            try:
                table = visit.table(reference.text)
            except LoupeError as error:
                if self._kind is ErrorKind.UNKNOWN_TABLE and self._is_named(reference.name):
                    return error.suggestion
                continue
            spelling = self._dialect.spell_table(table.name)
            if self._is_named(reference.name) and self._is_misspelt(reference.text, spelling):
                return f"Write the table's name as {spelling}."
            named.append((reference, visit.details([table])[0]))
        return next(self._about_columns(visit, named), None)

    def _is_misspelt(self, written: str, spelling: str) -> bool:
        """Letter case alone is blamed only where the table was not found."""
        if self._kind is ErrorKind.UNKNOWN_TABLE:
            return written != spelling
        return self._kind is ErrorKind.SYNTAX and written.casefold() != spelling.casefold()

    def _about_columns(self, visit: Visit, named: Sequence[tuple[Reference, TableDetail]]) -> Iterator[str]:
        prefixes = {(each.alias or each.name).casefold() for each, _ in named} | {
            each.name.casefold() for each, _ in named
        }
        for index, token in enumerate(self._tokens.all):
            name = name_of(token, self._dialect.lexicon) if token.is_name else ""
            if not name or not self._is_named(name) or name.casefold() in prefixes:
                continue
            qualifier = self._tokens[index - 2] if self._tokens[index - 1].key == "." else None
            if advice := self._spelt_otherwise(token, qualifier, named):
                yield advice
            elif self._kind is ErrorKind.UNKNOWN_COLUMN and self._is_missing(index, name, named):
                yield from self._nearest_column(visit, token, name, named)

    def _spelt_otherwise(
        self, token: Token, qualifier: Token | None, named: Sequence[tuple[Reference, TableDetail]]
    ) -> str | None:
        """For a column that one of the statement's own tables has."""
        name = name_of(token, self._dialect.lexicon)
        owners = [
            (reference, column.name)
            for reference, table in named
            for column in table.columns
            if column.name.casefold() == name.casefold()
        ]
        prefix = qualifier and qualifier.is_name and name_of(qualifier, self._dialect.lexicon).casefold()
        for reference, stored in owners:
            spelling = self._dialect.spell(stored)
            if prefix and all(prefix != (each.alias or each.name).casefold() for each, _ in owners):
                own = self._dialect.spell(reference.alias) if reference.alias else reference.text
                return f"{spelling} is a column of {reference.text}: write {own}.{spelling}."
            if spelling != token.text and (spelling != stored or token.kind == "quoted_name"):
                return f"Write the column's name as {spelling}."
        return None

    def _is_missing(self, index: int, name: str, named: Sequence[tuple[Reference, TableDetail]]) -> bool:
        token, following = self._tokens[index], self._tokens[index + 1]
        known = {column.name.casefold() for _, table in named for column in table.columns}
        is_keyword = token.key in self._dialect.reserved_words
        return name.casefold() not in known and following.key not in {".", "("} and not is_keyword

    def _nearest_column(
        self, visit: Visit, token: Token, name: str, named: Sequence[tuple[Reference, TableDetail]]
    ) -> Iterator[str]:
        def spelt(table: TableDetail, column: str) -> str:
            return f"{self._dialect.spell_table(table.table.name)}.{self._dialect.spell(column)}"

        own = {_plain(column.name): spelt(table, column.name) for _, table in named for column in table.columns}
        if near := get_close_matches(_plain(name), own, n=1, cutoff=0.75):
            yield f"Did you mean {own[near[0]]}?"
        neighbours = {
            end
            for _, table in named
            for key in (*table.foreign_keys, *table.referenced_by)
            for end in (key.table, key.target)
        }
        elsewhere = [
            (table.table.name not in neighbours, spelt(table, column.name))
            for table in visit.snapshot().tables
            for column in table.columns
            if _plain(column.name) == _plain(name)
        ]
        if elsewhere:
            yield f"Another table has it: {', '.join(column for _, column in sorted(elsewhere)[:_NAMED])}. Join that."
        if token.text.startswith('"'):
            yield f"Double quotes make a name. For text, write '{name[:40]}'."
        if near := get_close_matches(_plain(name), own, n=1, cutoff=0.5):
            yield f"Did you mean {own[near[0]]}?"
        yield "describe_tables shows the columns."

    def _is_named(self, text: str) -> bool:
        return bool(re.search(rf"(?<!\w){re.escape(text.casefold())}(?!\w)", self._message))


def _plain(name: str) -> str:
    return name.casefold().replace("_", "").replace(" ", "")

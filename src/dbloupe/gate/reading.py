"""A read's way past the guard and the rules to its session."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from dbloupe.engines import Dialect, Session
from dbloupe.gate.shield import Shielded
from dbloupe.guard.effects import check_stored_code
from dbloupe.guard.protection.covers import Covers
from dbloupe.guard.read import check_read
from dbloupe.guard.refusal import refusal
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.results import Cursor, Plan
from dbloupe.model.statement import Statement


class Read:
    """Making one checks the statement. `covers` gives None where there are no rules."""

    def __init__(
        self,
        sql: str,
        params: Mapping[str, object],
        dialect: Dialect,
        session: Callable[[], Session],
        covers: Callable[[], Covers | None],
    ) -> None:
        self._checked = checked = check_read(sql, params, dialect)
        self._session, mentions = session(), checked.mentions
        self._shielded = None
        if in_force := covers():
            self._shielded = shielded = Shielded.read(sql, params, dialect, in_force, checked.query_start)
            mentions = frozenset(mention for mention in mentions if mention.name not in shielded.absent_names)
            if shielded.is_edited:
                self._checked = check_read(shielded.sql, params, dialect)
        check_stored_code(mentions, dialect, self._session.stored_code)
        if self._shielded and self._shielded.unparsed:
            self._raise_any_syntax_error()
            raise self._shielded.unparsed

    @property
    def query(self) -> Statement | None:
        return self._checked.query

    @contextmanager
    def rows(self, fetch: Callable[[Session, Statement], AbstractContextManager[Cursor]]) -> Iterator[Cursor]:
        shielded = self._shielded
        if shielded and self._checked.query_start and not shielded.is_untouched:
            raise refusal("EXPLAIN", "may show names that are withheld", "Use the explain tool.")
        with self._errors_cleaned(), fetch(self._session, self._checked.statement) as cursor:
            yield replace(cursor, columns=list(map(shielded.restore, cursor.columns))) if shielded else cursor

    def plan(self, *, analyze: bool, mode: str | None) -> Plan:
        if self.query is None:
            raise LoupeError(ErrorKind.INVALID_ARGUMENT, "only a query has a plan", "Run this statement with query.")
        if self._shielded:
            self._shielded.check_plan_may_show()
        with self._errors_cleaned():
            plan = self._session.explain(self.query, analyze=analyze or self._checked.asks_to_analyze, mode=mode)
        return self._shielded.plan(plan) if self._shielded else plan

    def _raise_any_syntax_error(self) -> None:
        """Only the database can tell a mistake from a gap in the parser."""
        try:
            with self._errors_cleaned():
                self._session.explain(self.query or self._checked.statement, analyze=False, mode=None)
        except LoupeError as error:
            if error.kind in {ErrorKind.SYNTAX, ErrorKind.CONNECTION, ErrorKind.TIMEOUT}:
                raise

    @contextmanager
    def _errors_cleaned(self) -> Iterator[None]:
        try:
            yield
        except LoupeError as error:
            if self._shielded:
                self._shielded.clean(error)
            raise

"""A read's way past the guard and the rules to its session."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from dbloupe.engines import Dialect, Session
from dbloupe.gate.shield import Shielded, Walls
from dbloupe.guard.effects import check_stored_code
from dbloupe.guard.read import check_read
from dbloupe.guard.refusal import refusal
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.results import Cursor, Plan
from dbloupe.model.statement import Statement


class Read:
    """Making one checks the statement. `walls` gives None where there is no rule, tenant or filter."""

    def __init__(
        self,
        sql: str,
        params: Mapping[str, object],
        dialect: Dialect,
        session: Callable[[], Session],
        walls: Callable[[], Walls | None],
    ) -> None:
        self._checked = checked = check_read(sql, params, dialect)
        self._session, mentions = session(), checked.mentions
        self._shielded = None
        if in_force := walls():
            self._shielded = shielded = Shielded(sql, params, dialect, in_force, checked.query_start)
            if shielded.sql != sql:
                self._checked = check_read(shielded.sql, params, dialect)
                # The code behind a name that now leads nowhere must not be heard of, unless the name is still there.
                mentions -= {each for each in mentions - self._checked.mentions if shielded.is_absent(each)}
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

"""Statements on a Hrana server. Each gets a stream of its own, so that nothing lasts from one call to the next."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

from dbloupe.engines.contract import Login
from dbloupe.engines.http.address import Address
from dbloupe.engines.http.client import HttpClient
from dbloupe.engines.http.failures import malformed
from dbloupe.engines.sqlite.bytecode import Program, more_than_a_read
from dbloupe.engines.sqlite.remote_session import RemoteSession
from dbloupe.engines.turso import hrana
from dbloupe.engines.turso.catalog import TursoCatalog
from dbloupe.engines.turso.errors import NoSuchRouteError, error_from_failure, read_rejection
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import LoupeError
from dbloupe.model.results import Cursor
from dbloupe.model.statement import Statement

# A stream that is not closed expires by itself, so a finished result waits no longer than this for it.
_CLOSE_SECONDS = 2.0
# The Rust engine numbers a reading transaction 1, where SQLite has 0.
_READ_MODES = (0, 1)


class TursoSession(RemoteSession):
    def __init__(self, address: Address, login: Login) -> None:
        self.deadline = login.deadline
        self.catalog = TursoCatalog(self, login.password)
        self._token = login.password
        # Version 3 streams rows. The makers' local server has only version 2, and that without describe or close.
        self._version = 3
        super().__init__(HttpClient(address, login, read_rejection))

    def all_or_nothing(self, statements: Sequence[Statement], *, keep: bool) -> list[Cursor]:
        return self._results(hrana.transaction(statements, keep=keep), len(statements) + keep)[: len(statements)]

    def _greet(self) -> None:
        try:
            self._whole(Statement.of("SELECT 1"))
        except NoSuchRouteError:
            self._version = 2
            self._whole(Statement.of("SELECT 1"))

    def _prove_read_only(self, statement: Statement) -> None:
        if self._version == 2:
            Program(self._whole(statement.with_prefix("EXPLAIN "))).check_only_reads(_READ_MODES)
            return
        described = self._ask({"type": "describe", "sql": hrana.sql_of(statement)})
        if described.is_readonly is None:
            raise malformed("the statement was not described")
        if not described.is_readonly:
            raise more_than_a_read()

    def _run(self, statement: Statement, *, is_pragma: bool = False) -> AbstractContextManager[Cursor]:
        # Where a read-only token may not run a pragma, a cursor breaks off without saying why.
        return nullcontext(self._whole(statement)) if is_pragma or self._version == 2 else self._streamed(statement)

    def _whole(self, statement: Statement) -> Cursor:
        return self._results(hrana.rolled_back(statement), 1)[0]

    def _results(self, steps: hrana.Request, count: int) -> list[Cursor]:
        """Of the `count` steps after the BEGIN."""
        batch, end = self._ask({"type": "batch", "batch": steps}), hrana.OWN_STEP + count
        for failure in filter(None, batch.step_errors[:end]):
            raise error_from_failure(failure)
        if len(results := list(filter(None, batch.step_results[hrana.OWN_STEP : end]))) < count:
            raise malformed("the statement has neither a result nor an error")
        return [hrana.cursor_of(result.cols, result.rows) for result in results]

    @contextmanager
    def _streamed(self, statement: Statement) -> Iterator[Cursor]:
        body, baton = {"baton": None, "batch": hrana.rolled_back(statement)}, None
        try:
            with self._http.lines("/v3/cursor", body, hrana.ENTRY, self.deadline, token=self._token) as entries:
                baton = next(entries, hrana.Entry()).baton
                yield hrana.cursor_of(_columns(entries), _rows(entries))
        finally:
            self._close_stream(baton)

    def _ask(self, request: hrana.Request) -> hrana.Outcome:
        reply = self._pipeline(None, [request, hrana.CLOSE] if self._version == 3 else [request], self.deadline)
        self._close_stream(reply.baton)
        answer = next(iter(reply.results), hrana.Answer())
        if answer.error:
            raise error_from_failure(answer.error)
        if not answer.response or not answer.response.result:
            raise malformed("the request has neither a result nor an error")
        return answer.response.result

    def _close_stream(self, baton: str | None) -> None:
        """A server may name another address for the rest of a stream. The token is never taken there."""
        if baton:
            with suppress(LoupeError):
                self._pipeline(baton, [hrana.CLOSE], Deadline(min(_CLOSE_SECONDS, self.deadline.seconds_left / 2)))

    def _pipeline(self, baton: str | None, requests: list[hrana.Request], deadline: Deadline) -> hrana.Pipeline:
        body = {"baton": baton, "requests": requests}
        return self._http.json(f"/v{self._version}/pipeline", body, hrana.PIPELINE, deadline, token=self._token)


def _columns(entries: Iterator[hrana.Entry]) -> list[hrana.Column]:
    for entry in entries:
        if entry.error:
            raise error_from_failure(entry.error)
        if entry.type == "step_begin" and entry.step == hrana.OWN_STEP and entry.cols is not None:
            return entry.cols
    raise malformed("it ends before the result begins")


def _rows(entries: Iterator[hrana.Entry]) -> Iterator[list[hrana.Value]]:
    while (entry := next(entries, hrana.Entry())).row is not None:
        yield entry.row
    if entry.error:
        raise error_from_failure(entry.error)
    if entry.type != "step_end":
        raise malformed("it ends before the last row")
    # Reading to the end keeps the connection fit for the next request.
    for _ in entries:
        pass

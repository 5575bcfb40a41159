"""A line to Trino. The server keeps nothing for it between calls."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from dbloupe.engines.contract import Login, Session
from dbloupe.engines.http.failures import UnreachableError
from dbloupe.engines.trino.catalog import TrinoCatalog
from dbloupe.engines.trino.options import Options
from dbloupe.engines.trino.parameters import with_values
from dbloupe.engines.trino.plans import explain
from dbloupe.engines.trino.query import GRACE_SECONDS, Query
from dbloupe.engines.trino.transport import Transport
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoginRefusedError, LoupeError, StaleConnectionError
from dbloupe.model.results import Cursor, Plan
from dbloupe.model.statement import Statement


class TrinoSession(Session):
    def __init__(self, options: Options, login: Login) -> None:
        self._options = options
        self._transport = Transport(options, login)
        self._running: Query | None = None
        self._is_cancelled = False
        self._has_logged_in = False
        self.deadline = login.deadline
        self.catalog = TrinoCatalog(self, options, self._look_up)
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            # HTTP has no login of its own, so only a statement shows whether the password is right.
            with self._read_only_transaction():
                self._has_logged_in = True
            on_failure.pop_all()

    @contextmanager
    def read(self, statement: Statement, enough_rows: int | None = None) -> Iterator[Cursor]:
        sql = with_values(statement)
        with self._read_only_transaction() as transaction, self._run(sql, self._query(transaction)) as cursor:
            yield cursor

    def explain(self, statement: Statement, *, analyze: bool, mode: str | None) -> Plan:
        return explain(self, statement, analyze=analyze, mode=mode)

    def cancel(self) -> None:
        self._is_cancelled = True
        if query := self._running:
            query.cancel()

    def close(self) -> None:
        self._transport.close()

    def _look_up(self, sql: str, seconds: float) -> list[Any]:
        """For the catalogue's own fixed statements, which are spared the two more that a transaction takes."""
        with self._run(sql, self._query(None, seconds)) as cursor:
            return list(cursor.rows)

    @contextmanager
    def _read_only_transaction(self) -> Iterator[str]:
        start = self._query(None)
        try:
            with self._run("START TRANSACTION READ ONLY", start) as cursor:
                list(cursor.rows)
            if not start.started_transaction:
                message = "nothing was run, because the server named no read-only transaction"
                raise LoupeError(ErrorKind.CONNECTION, message, "Have any proxy pass on the X-Trino headers.")
            yield start.started_transaction
        finally:
            if start.started_transaction:
                self._roll_back(start.started_transaction)

    def _roll_back(self, transaction: str) -> None:
        # The server drops a transaction that is left idle, and this one has nothing to lose.
        with suppress(LoupeError):
            list(Query(self._transport, self._options, Deadline(GRACE_SECONDS), transaction).start("ROLLBACK").rows)

    def _query(self, transaction: str | None, seconds: float | None = None) -> Query:
        deadline = Deadline(self.deadline.seconds_left if seconds is None else seconds)
        return Query(self._transport, self._options, deadline, transaction)

    @contextmanager
    def _run(self, sql: str, query: Query) -> Iterator[Cursor]:
        self._running = query
        try:
            if self._is_cancelled:
                query.cancel()
            yield self._start(sql, query)
        finally:
            self._running = None
            query.stop()

    def _start(self, sql: str, query: Query) -> Cursor:
        try:
            return query.start(sql)
        except (UnreachableError, LoginRefusedError) as error:
            if not self._has_logged_in:
                raise
            # A new session gets a new tunnel, or a new token.
            raise StaleConnectionError(error.message) from None
